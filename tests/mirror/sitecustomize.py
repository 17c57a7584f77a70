"""On PYTHONPATH, this points TFDS's worker at the mirror that MIRROR_URL and MIRROR_FILES name.

Every address becomes MIRROR_URL/HOST/PATH. TFDS goes on verifying checksums, but expects those
of the mirror's files.
"""

import os
import sys
from pathlib import Path
from urllib.parse import urlsplit


def place(url):
    parts = urlsplit(url)
    return parts.netloc + parts.path


def redirect():
    import requests
    from tensorflow_datasets.core.download import checksums, download_manager
    from tensorflow_datasets.image_classification import mnist

    request, start = requests.Session.request, download_manager.DownloadManager.__init__
    read_images = mnist._extract_mnist_images

    def request_from_mirror(self, method, url, **options):
        return request(self, method, f"{os.environ['MIRROR_URL']}/{place(url)}", **options)

    def start_with_mirrors_checksums(self, **options):
        start(self, **options)
        root = Path(os.environ["MIRROR_FILES"])
        held = {x.relative_to(root).as_posix() for x in root.rglob("*")}
        self._url_infos = self._url_infos | {
            url: checksums.compute_url_info(root / place(url))
            for url in self._url_infos
            if place(url) in held
        }

    def read_as_many_as_there_are(path, count):
        return read_images(path, min(count, Path(path).stat().st_size // 28**2))

    requests.Session.request = request_from_mirror
    download_manager.DownloadManager.__init__ = start_with_mirrors_checksums
    mnist._extract_mnist_images = read_as_many_as_there_are


if "shiftbench.datasets.sources.tfds_worker" in sys.orig_argv:
    redirect()
