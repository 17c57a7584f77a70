"""TFDS's downloads, with a time limit and resumption. TFDS still verifies their checksums."""

import functools
import hashlib
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock
import requests
from tensorflow_datasets.core.download import checksums, download_manager, downloader
from urllib3.util import Retry

from shiftbench.datasets.sources.tfds_process import Unreachable, timeout

MEBIBYTE = 2**20


@functools.cache
def install() -> None:
    """Make TFDS use `Downloader`. Its own waits for ever, and starts a broken file afresh."""
    download_manager.get_downloader = Downloader
    # FTP and Google Drive are left to TFDS, and only get the time limit.
    socket.setdefaulttimeout(timeout())
    downloader._open_url = functools.partial(downloader._open_url, timeout=timeout())
    downloader.MAX_RETRIES = 1


class Downloader(downloader._Downloader):
    def _sync_download(self, url: str, destination_path: Any, verify: bool = True) -> Any:
        if not url.startswith("http") or downloader._DRIVE_URL.match(url):
            return super()._sync_download(url, destination_path, verify)
        folder = Path(destination_path)
        try:
            file = fetch(url, folder, self._pbar_dl_size.update)
        except requests.RequestException as error:
            folder.rmdir()
            raise Unreachable(f"the download of {url} failed: {_reason(error)}.") from error
        self._pbar_url.update(1)
        path = destination_path / file.name
        return downloader.DownloadResult(path, checksums.compute_url_info(path))


def fetch(url: str, folder: Path, advance: Callable[[int], None]) -> Path:
    """Download into `folder`, and call `advance` with the MiB that arrive.

    A broken transfer is taken up again for as long as each attempt gets further. What has arrived
    stays beside `folder` for the next call.
    """
    unfinished = folder.with_name("unfinished")
    unfinished.mkdir(exist_ok=True)
    with filelock.FileLock(unfinished / f"{_hash(url)}.lock"):
        while True:
            with _get(url) as response:
                # A file that has changed on the server gets another name, and so is not continued.
                version = [response.headers.get(x) for x in ("ETag", "Last-Modified")]
                length = int(response.headers.get("Content-Length", 0))
                partial = unfinished / _hash(url, version, length)
                partial.touch()
                before = partial.stat().st_size
                try:
                    if 0 < before < length and "Content-Encoding" not in response.headers:
                        response.close()
                        _save(_get(url, Range=f"bytes={before}-"), partial, advance)
                    else:
                        _save(response, partial, advance)
                    return partial.replace(folder / downloader._get_filename(response))
                except requests.RequestException:
                    if partial.stat().st_size <= before:
                        raise


def _get(url: str, **headers: str) -> requests.Response:
    busy = Retry(3, connect=0, read=False, backoff_factor=1, status_forcelist=(500, 502, 503, 504))
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=busy))
    headers["Accept-Encoding"] = "identity"
    response = session.get(url, headers=headers, stream=True, timeout=timeout())
    response.raise_for_status()
    return response


def _save(response: requests.Response, partial: Path, advance: Callable[[int], None]) -> None:
    """Append a range. A server that knows no ranges sends the whole file, which replaces it."""
    with response, partial.open("ab" if response.status_code == 206 else "wb") as file:
        for block in response.iter_content(2**14):
            before = file.tell()
            file.write(block)
            advance(file.tell() // MEBIBYTE - before // MEBIBYTE)


def _hash(*content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:32]


def _reason(error: BaseException) -> str:
    """The innermost cause, since requests wraps it in three layers."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, TimeoutError):
        return f"nothing arrived for {timeout():g} s (SHIFTBENCH_DOWNLOAD_TIMEOUT sets that)"
    return str(error).partition(" for url")[0]
