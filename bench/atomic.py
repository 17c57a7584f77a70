"""Files that appear whole or not at all, carry a format version, and are never pickles."""

import contextlib
import json
import os
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from shiftbench.datasets.errors import InputError

FORMAT = 1

Record = TypeVar("Record")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode())


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **content}, indent=1))


def read_json(path: Path, record: Callable[..., Record]) -> Record:
    """`record` called with the file's fields."""
    try:
        return record(**_current(path, json.loads(path.read_bytes())))
    except (json.JSONDecodeError, UnicodeDecodeError, TypeError) as error:
        raise _damaged(path, error) from error


def write_arrays(path: Path, arrays: Mapping[str, Any], about: Mapping[str, Any]) -> None:
    """An .npz of `arrays`, with `about` as JSON in its entry `_about`."""
    header = np.array(json.dumps({"format": FORMAT, **about}))
    with writing(path) as file:
        np.savez(file, allow_pickle=False, _about=header, **arrays)


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        about = json.loads(arrays.pop("_about").item())
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise _damaged(path, error) from error
    return arrays, _current(path, about)


def _current(path: Path, content: Any) -> dict[str, Any]:
    version = content.pop("format", None) if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise _damaged(path, "it has no format version")
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, from a newer shiftbench. Upgrade to read it."
        )
    return content


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged ({cause}). Restore it, or delete it and run again.")
