"""Files that appear whole or not at all, carry a format version, and are never pickles."""

import contextlib
import errno
import json
import mmap
import os
import re
import sys
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from shiftbench.core.errors import InputError

JSON_FORMAT, ARRAY_FORMAT = 2, 1

PARTIAL = re.compile(r"\..+\.[0-9a-f]{32}\.partial")
"""The name of a file that is being written, or whose writer was killed."""

Record = TypeVar("Record")


class Unwritable(InputError):
    """The disk is at fault and not one job, so a sweep stops at once."""


@contextlib.contextmanager
def into(folder: Path) -> Iterator[None]:
    """Make `folder`, and name it if that or the writing fails."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        advice = " Earlier results are whole, and `shiftbench clean` frees the caches."
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            advice = ""
        raise Unwritable(f"Cannot write to {folder}: {error.strerror or error}.{advice}") from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    with into(path.parent):
        try:
            partial.touch()
            with in_use(partial):
                yield partial
                partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextlib.contextmanager
def in_use(partial: Path) -> Iterator[bool]:
    """Lock an unfinished file or folder against `clean`. Yields False if another process has it."""
    with contextlib.ExitStack() as stack:
        is_ours = True
        if sys.platform != "win32":  # There an open file cannot be removed.
            import fcntl

            descriptor = os.open(partial, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:  # Or else the file system has no locks.
                is_ours = not isinstance(error, BlockingIOError)
        yield is_ours


def check_replaceable(path: Path, mark: bytes, advice: str) -> None:
    """Refuse to write over a file without the pattern `mark`, which shiftbench's own have."""
    if path.is_file() and path.stat().st_size:
        with (
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            if not re.search(mark, content):
                raise InputError(f"{path} is not shiftbench's, so it is not replaced. {advice}")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that replaces `path` once it is complete and on the disk."""
    with replacing(path) as partial, partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def remove(path: Path) -> None:
    if path.exists():
        with into(path.parent):
            path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode())


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"format": JSON_FORMAT, **content}, indent=1))


def read_json(path: Path, record: Callable[..., Record]) -> Record:
    """Check the file's format version, and call `record` with its fields."""
    try:
        return record(**_current(path, json.loads(path.read_bytes()), JSON_FORMAT))
    except (json.JSONDecodeError, UnicodeDecodeError, TypeError) as error:
        raise _damaged(path, error) from error


def write_arrays(path: Path, arrays: Mapping[str, Any], about: Mapping[str, Any]) -> None:
    """An .npz of `arrays`, with `about` and their checksum as JSON in its entry `_about`."""
    arrays = {name: np.asarray(array) for name, array in arrays.items()}
    header = np.array(json.dumps({"format": ARRAY_FORMAT, "checksum": _checksum(arrays), **about}))
    with writing(path) as file:
        np.savez(file, allow_pickle=False, _about=header, **arrays)


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    with path.open("rb") as file:
        try:
            with np.load(file) as stored:
                arrays = dict(stored)
            about = json.loads(arrays.pop("_about").item())
        except MemoryError:
            raise
        except Exception as error:  # One wrong byte in a zip's headers can raise nearly anything.
            raise _damaged(path, "it cannot be read as an .npz of ours") from error
    about = _current(path, about, ARRAY_FORMAT)
    if "checksum" in about and about.pop("checksum") != _checksum(arrays):
        raise _damaged(path, "its arrays are not those that were written")
    return arrays, about


def _checksum(arrays: Mapping[str, np.ndarray]) -> int:
    """CRC-32 of all arrays. A zip's own misses a lost entry, or a shortened array."""
    total = 0
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        total = zlib.crc32(f"{name} {array.dtype.str} {array.shape}".encode(), total)
        total = zlib.crc32(array.ravel().view(np.uint8).data, total)
    return total


def _current(path: Path, content: Any, newest: int) -> dict[str, Any]:
    version = content.pop("format", None) if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise _damaged(path, "it has no format version")
    if version > newest:
        raise InputError(
            f"{path} has format {version}, from a newer shiftbench. Upgrade to read it."
        )
    return content


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged ({cause}). Restore it, or delete it and run again.")
