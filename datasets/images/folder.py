"""Image files in a folder for each class, with or without a folder for each split above those."""

import dataclasses
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from shiftbench.core.cores import cores
from shiftbench.core.errors import InputError
from shiftbench.datasets import disk_cache
from shiftbench.datasets.dataset import Shape, Split
from shiftbench.datasets.images import convert
from shiftbench.datasets.readers.files import open_image, read_bytes
from shiftbench.datasets.splitting import Examples

# HEIC cannot be read, but leaving such photographs out in silence would be worse than refusing.
ENDINGS = {
    *(".avif", ".bmp", ".gif", ".heic", ".jfif", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SPLIT_NAME = re.compile(rf"(?:.*[-_ ])?({'|'.join(SPLITS)})(?:[-_ ]?(?:set|data|images))?")
SAMPLE = 64


@dataclasses.dataclass(frozen=True)
class FolderLayout:
    """Finds the files that are `wanted`. `things` and `example` name them in messages."""

    things: str
    example: str
    wanted: Callable[[Path], bool]

    def splits(self, root: Path) -> dict[str, tuple[Path, dict[str, list[Path]]]]:
        """Each split's folder, and its files by class."""
        folders = self.split_folders(root)
        if "train" not in folders:
            if "test" in folders and self._by_class(folders["test"]):
                raise InputError(f"{root} has a folder for the test split, but none named train.")
            folders = {"train": root}
        elif "test" not in folders and (unused := self._by_class(root, but=folders.values())):
            raise InputError(
                f"{root / next(iter(unused))} has {self.things}, but is no split, and "
                f"{folders['train']} is one. Name it test or val, or move it; if train is a "
                "class, rename that."
            )
        found = {part: (folder, self._by_class(folder)) for part, folder in folders.items()}
        for folder, classes in found.values():
            if not classes:
                raise InputError(
                    f"{folder} has no {self.things} in folders by class, as in {self.example}."
                )
        return found

    def is_in(self, root: Path) -> bool:
        """Whether a folder below `root` has such a file."""
        return any(next(self.files(Path(x)), None) for x in _visible(root) if x.is_dir())

    def files(self, folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
        if (real := folder.resolve()) in above:
            raise InputError(f"{folder} is a link to a folder that holds it.")
        for entry in _visible(folder):
            if entry.is_dir():
                yield from self.files(Path(entry), (*above, real))
            elif self.wanted(path := Path(entry)):
                yield path

    def split_folders(self, root: Path) -> dict[str, Path]:
        folders: dict[str, Path] = {}
        for folder in (Path(entry) for entry in _visible(root) if entry.is_dir()):
            if (part := self._split_of(folder)) and folders.setdefault(part, folder) != folder:
                raise InputError(
                    f"{folders[part]} and {folder} are both the {part} split; move one."
                )
        return folders

    def _split_of(self, folder: Path) -> str | None:
        """The split that a folder's name means; `train` or `crash_test` must hold class folders."""
        if not (named := SPLIT_NAME.fullmatch(folder.name.lower())):
            return None
        certain = named[0] in SPLITS and named[0] != "train"
        return SPLITS[named[1]] if certain or self._by_class(folder) else None

    def _by_class(self, folder: Path, but: Collection[Path] = ()) -> dict[str, list[Path]]:
        inside = (Path(entry) for entry in _visible(folder) if entry.is_dir())
        found = {x.name: list(self.files(x)) for x in inside if x not in but}
        return {name: files for name, files in found.items() if files}


IMAGES = FolderLayout("images", "cat/1.png", lambda path: path.suffix.lower() in ENDINGS)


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
    return parts


def read_unlabelled(root: Path, shape: Shape) -> Split:
    """All images below the folder's test split, or below the folder if it has none."""
    folder = IMAGES.split_folders(root).get("test", root)
    files = list(IMAGES.files(folder))
    if not files:
        raise InputError(f"{folder} has no images.")
    return _other_images(files, shape)


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from None
    return [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]


def _content(files: Sequence[Path]) -> str:
    digests = (hashlib.sha256(read_bytes(file)).digest() for file in files)
    return hashlib.sha256(b"".join(digests)).hexdigest()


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
