"""The disk cache of decoded images, which are written once and then memory-mapped."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import platformdirs

from shiftbench.core import atomic
from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import Split

FORMAT = 2
"""Part of every entry's name. It must rise when the same files would give other pixels."""


def entry(*content: object) -> Path:
    """The cache folder named by a hash of `content`: JSON data that determines the images."""
    root = os.environ.get("SHIFTBENCH_DATA_CACHE")
    name = hashlib.sha256(json.dumps([FORMAT, *content]).encode()).hexdigest()[:32]
    return Path(root or platformdirs.user_cache_path("shiftbench") / "data").expanduser() / name


def is_whole(folder: Path) -> bool:
    """Whether the entry exists, and no file of it has gone or been written to since it was made."""
    return (folder / _seal(folder)).exists()


def _files(folder: Path) -> list[Path]:
    return sorted(x for x in folder.rglob("*") if x.is_file() and x.suffix != ".seal")


def _seal(folder: Path) -> str:
    """A file name that hashes the entry's sizes and times; a checksum would read gigabytes."""
    files = _files(folder)
    states = [(str(x.relative_to(folder)), x.stat().st_size, x.stat().st_mtime_ns) for x in files]
    return f"{hashlib.sha256(json.dumps(states).encode()).hexdigest()[:16]}.seal"


def create(folder: Path, fill: Callable[[Path], None]) -> None:
    """Unless the entry is whole, let `fill` write a temporary folder, and rename that to it."""
    if folder.exists():
        if is_whole(folder):
            return
        shutil.rmtree(folder, ignore_errors=True)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(".partial", dir=folder.parent) as partial,
            atomic.in_use(Path(partial)),
        ):
            fill(Path(partial))
            for file in _files(Path(partial)):
                with file.open("r+b") as written:
                    os.fsync(written.fileno())
            Path(partial, _seal(Path(partial))).touch()
            Path(partial).rename(folder)
    except OSError as error:
        if not is_whole(folder):  # Else another process was first.
            raise InputError(
                f"Cannot write decoded images to {folder.parent}: {error.strerror}. "
                "SHIFTBENCH_DATA_CACHE names another folder."
            ) from error


def write(folder: Path, images: Iterable[np.ndarray], ids: Iterable[int], count: int) -> None:
    """Write `count` images [H, W, C] as they come, each to the position that `ids` gives it."""
    content = [b""] * count
    with (folder / "inputs.npy").open("wb", buffering=2**18) as file:
        start = following = 0
        for image, position in zip(images, ids, strict=True):
            if not start:
                header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(image))
                header["shape"] = count, *image.shape
                np.lib.format.write_array_header_1_0(file, header)
                start = file.tell()
            pixels = image.tobytes()
            if position != following:  # A seek empties the buffer.
                file.seek(start + int(position) * len(pixels))
            file.write(pixels)
            following = int(position) + 1
            content[position] = hashlib.sha256(pixels).digest()
    content.append(f"{image.dtype}{image.shape}".encode())
    (folder / "fingerprint").write_text(hashlib.sha256(b"".join(content)).hexdigest())


def read(folder: Path) -> Split:
    try:
        inputs = np.load(folder / "inputs.npy", mmap_mode="r")
        return Split(inputs, known_fingerprint=(folder / "fingerprint").read_text())
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{folder} is damaged ({error}). Delete it and run again.") from error


def cached(content: object, images: Callable[[], Iterable[np.ndarray]], count: int) -> Split:
    """Read the entry for `content`, first writing the `count` `images()` if it is missing."""
    folder = entry(content)
    create(folder, lambda partial: write(partial, images(), range(count), count))
    return read(folder)


def labelled(split: Split, labels: np.ndarray | None) -> Split:
    """Attach class indices [N], extending a known fingerprint without reading the inputs."""
    if labels is None:
        return split
    labels, known = labels.astype(np.int32), split.known_fingerprint
    if known:
        known = hashlib.sha256(known.encode() + labels.tobytes()).hexdigest()
    return Split(split.inputs, labels, known)


def select(split: Split, chosen: np.ndarray) -> Split:
    """The examples where `chosen` [N] is true. Memory-mapped ones stay so."""
    if chosen.all():
        return split
    ids = np.flatnonzero(chosen)
    if isinstance(split.inputs, np.memmap) and ids.size:
        pixels = np.asarray(split.inputs)
        content = split.fingerprint, Split(ids).fingerprint
        subset = cached(content, lambda: (pixels[index] for index in ids), len(ids))
    else:
        subset = Split(split.inputs[ids])
    return labelled(subset, None if split.labels is None else split.labels[ids])
