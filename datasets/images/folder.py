"""Image files in a folder for each class, with or without a folder for each split above those."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from shiftbench.core.cores import cores
from shiftbench.core.errors import InputError
from shiftbench.datasets import disk_cache
from shiftbench.datasets.dataset import Shape, Split
from shiftbench.datasets.images import convert
from shiftbench.datasets.images.layout import FolderLayout
from shiftbench.datasets.readers.files import open_image, read_bytes
from shiftbench.datasets.splitting import Examples

# Some of these cannot be read, but leaving them out in silence would be worse than refusing.
ENDINGS = {
    *(".avif", ".bmp", ".gif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm"),
    *(".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
    *(".cr2", ".dcm", ".dng", ".exr", ".heic", ".heif", ".jxl", ".nef", ".tga"),
}
ANNOTATIONS = (".csv", ".db", ".ini", ".json", ".mat", ".md", ".txt", ".xml", ".yaml", ".yml")
SAMPLE = 64
DECODER = b"2"
"""Must change when the same files would give other pixels."""

IMAGES = FolderLayout(
    "images", "cat/1.png", lambda path: path.suffix.lower() in ENDINGS, ANNOTATIONS
)


def read_parts(root: Path, size: int | None) -> dict[str, Examples]:
    """The splits that the folder has. The training images decide the size and the channels."""
    splits = IMAGES.splits(root)
    files = {part: list(itertools.chain(*found.values())) for part, (_, found) in splits.items()}
    train = _training_images(files["train"], size)
    if not any(image.max() > 255 * convert.NEARLY_BLACK for image in train.inputs):
        raise InputError(f"All images in {splits['train'][0]} are nearly black. {convert.STRETCH}")
    parts = {}
    for part, (folder, found) in splits.items():
        images = train if part == "train" else _other_images(files[part], train.inputs.shape[1:])
        labels = np.repeat(np.arange(len(found)), [len(paths) for paths in found.values()])
        parts[part] = Examples(images, labels, tuple(found), str(folder))
    convert.check_scales(parts)
    return parts


def read_unlabelled(root: Path, shape: Shape) -> Split:
    """All images below the folder's test split, or below the folder if it has none."""
    folder = IMAGES.split_folders(root).get("test", root)
    files = list(IMAGES.files(folder))
    if not files:
        raise InputError(f"{folder} has no images.")
    return _other_images(files, shape)


def _content(files: Sequence[Path]) -> str:
    digests = (hashlib.sha256(read_bytes(file)).digest() for file in files)
    return hashlib.sha256(b"".join([DECODER, *digests])).hexdigest()


def _training_images(files: Sequence[Path], size: int | None) -> Split:
    """Decode at the shape that a sample suggests, and again if the whole set needs another."""

    def fill(folder: Path) -> None:
        forms: list[convert.Form] = []
        for file in files[:: 1 + len(files) // SAMPLE]:
            with open_image(file) as picture:
                forms.append(convert.form(picture))
        written = None
        while (shape := convert.common_shape(forms, size)) != written:
            forms, written = [], shape
            disk_cache.write(folder, _decode(files, shape, forms), range(len(files)), len(files))

    entry = disk_cache.entry([_content(files), size])
    disk_cache.create(entry, fill)
    return disk_cache.read(entry)


def _other_images(files: Sequence[Path], shape: Shape) -> Split:
    return disk_cache.cached(
        [_content(files), shape], lambda: _decode(files, shape, []), len(files)
    )


def _decode(files: Sequence[Path], shape: Shape, forms: list[convert.Form]) -> Iterator[np.ndarray]:
    """Yield the decoded images in order, and append each file's `Form` to `forms`."""

    def decode(file: Path) -> np.ndarray:
        with open_image(file) as picture:
            forms.append(convert.form(picture))
            return convert.from_picture(picture, shape, str(file))

    with ThreadPoolExecutor(min(8, cores())) as pool:
        for start in range(0, len(files), 256):
            piece = files[start : start + 256]
            # Small files are mostly Python's work, which threads only slow down.
            large = piece[0].stat().st_size > 16_384
            yield from pool.map(decode, piece) if large else map(decode, piece)
