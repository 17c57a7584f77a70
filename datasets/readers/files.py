"""The one reader of users' files: .npz archives, images, and tables in CSV, TSV or Parquet."""

import contextlib
import csv
import dataclasses
import itertools
import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, TextIO

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.datasets.readers.table import Table

if TYPE_CHECKING:
    from PIL.Image import Image

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
PARQUET = (".parquet", ".pq")
DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
IMAGE_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
MAX_PIXELS = 64_000_000


def check_size(what: str, shape: tuple[int, ...], max_values: int) -> None:
    if math.prod(shape) > max_values:
        size = " × ".join(f"{length:,}" for length in shape)
        raise InputError(f"{what} has {size} values; the limit is {max_values:,}.")


@contextlib.contextmanager
def open_npz(path: Path, *, max_values: int) -> Iterator["_Arrays"]:
    """The file's arrays by name. Each is checked, and then read, only when it is asked for."""
    with _reading(path):
        try:
            archive = zipfile.ZipFile(path)
        except zipfile.BadZipFile:
            with path.open("rb") as file:
                start = file.read(6)
            raise InputError(f"{path} {_instead_of_npz(start)}.") from None
    with archive:
        arrays = _Arrays(path, archive, max_values)
        if not arrays:
            raise InputError(f"{path} holds no NumPy arrays; write it with numpy.savez.")
        yield arrays


@contextlib.contextmanager
def open_image(path: Path) -> Iterator["Image"]:
    """An image of which only the header has been read, whatever format its ending claims."""
    from PIL import Image

    too_large = InputError(f"{path} has more than {MAX_PIXELS:,} pixels, which is the limit.")
    with _reading(path):
        try:
            with Image.open(path, formats=IMAGE_FORMATS) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise too_large
                yield image
        except Image.DecompressionBombError:
            raise too_large from None
        except (Image.UnidentifiedImageError, SyntaxError):
            formats = ", ".join(IMAGE_FORMATS)
            raise InputError(f"{path} is damaged, or in none of the formats {formats}.") from None


def read_bytes(path: Path) -> bytes:
    with _reading(path):
        return path.read_bytes()


def read_table(path: Path, *, expected: re.Pattern[str], max_values: int) -> Table:
    """Read delimited text or Parquet, without its blank rows and unnamed columns.

    `expected` matches the names of columns that the caller looks for. The line with most of them
    is the header, which settles the delimiter and how many title lines there are.
    """
    with _reading(path):
        if path.suffix.lower() in PARQUET:
            table = _read_parquet(path, max_values)
        else:
            with path.open(encoding="utf-8-sig") as text:
                table = _read_delimited(path, text, expected, max_values)
    names = table.frame.columns
    if (repeated := names[names.duplicated() & (names != "")]).size:
        raise InputError(f"{path} has more than one column named '{repeated[0]}'.")
    frame = table.frame.loc[:, names != ""].dropna(how="all")
    if frame.empty:
        raise InputError(f"{path} has no rows below its header.")
    return dataclasses.replace(table, frame=frame)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn the libraries' complaints about a file into messages that name it."""
    try:
        if path.stat().st_size == 0 and path.is_file():
            raise InputError(f"{path} is empty.")
        yield
    except InputError:
        raise
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8.") from None
    except (OSError, EOFError, ValueError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"it is truncated or malformed ({error})"
        raise InputError(f"Cannot read {path}: {' '.join(cause.split())}.") from None


def _instead_of_npz(start: bytes) -> str:
    if start.startswith(b"PK"):
        return "is truncated or damaged: the archive's index is missing"
    if start == np.lib.format.MAGIC_PREFIX:
        return "is a single .npy array, not an .npz file; write named arrays with numpy.savez"
    if start.startswith(b"\x80"):
        return "is a pickle, which is never loaded; write the arrays with numpy.savez"
    return "is not an .npz file; write it with numpy.savez"


class _Arrays(Mapping[str, np.ndarray]):
    def __init__(self, path: Path, archive: zipfile.ZipFile, max_values: int) -> None:
        self.path, self.archive, self.max_values = path, archive, max_values
        self.entries = {
            entry.filename.removesuffix(".npy"): entry
            for entry in archive.infolist()
            if entry.filename.endswith(".npy")
        }

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def shape(self, name: str) -> tuple[int, ...]:
        with _reading(self.path), self.archive.open(self.entries[name]) as file:
            return _npy_header(file)[0]

    def __getitem__(self, name: str) -> np.ndarray:
        entry, what = self.entries[name], f"{self.path}: '{name}'"
        with _reading(self.path), self.archive.open(entry) as file:
            shape, _, dtype = _npy_header(file)
            if dtype.hasobject:
                raise InputError(
                    f"{what} is a pickled array (dtype object), which is never loaded; "
                    "save it as a rectangular array of numbers or of str."
                )
            check_size(what, shape, self.max_values)
            if math.prod(shape) * dtype.itemsize > entry.file_size - file.tell():
                raise InputError(f"{what} is truncated: it holds less than its shape {shape}.")
            file.seek(0)
            return np.lib.format.read_array(file, allow_pickle=False)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy = np.lib.format
    short = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(file)


def _read_parquet(path: Path, max_values: int) -> Table:
    from pyarrow import parquet

    with path.open("rb") as file:
        stored = parquet.ParquetFile(file)
        shape = stored.metadata.num_rows, stored.metadata.num_columns
        check_size(str(path), shape, max_values)
        frame = stored.read().to_pandas(ignore_metadata=True)
    frame.columns = frame.columns.str.strip().str.replace(r"^__index_level_\d+__$", "", regex=True)
    return Table(path, frame, delimiter=None)


def _read_delimited(path: Path, text: TextIO, expected: re.Pattern[str], max_values: int) -> Table:
    import pandas as pd

    header_line, delimiter, names = _header(path, text, expected)
    text.seek(0)
    max_rows = max_values // len(names)
    rows = sum(1 for _ in itertools.islice(text, header_line, header_line + max_rows + 1))
    check_size(f"The start of {path}", (rows, len(names)), max_values)
    text.seek(0)
    # The spare column takes the empty cell after a trailing delimiter, and shows any other.
    frame = pd.read_csv(
        text,
        sep=delimiter,
        skiprows=header_line,
        names=range(len(names) + 1),
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
        dtype_backend="numpy_nullable",
    )
    has_index = type(frame.index) is not pd.RangeIndex  # Pandas makes one of yet more cells.
    overflowing = frame.pop(len(names)).notna().to_numpy() | has_index
    heights = np.ones(len(frame), np.int64)
    if rows > len(frame):
        for _, cells in frame.select_dtypes("string").items():
            heights += cells.str.count("\n").fillna(0).to_numpy(np.int64)
    frame.index, frame.columns = header_line + 1 + heights.cumsum() - heights, names
    table = Table(path, frame, delimiter)
    if overflowing.any():
        raise table.error(
            overflowing.argmax(),
            f"there are more cells than the header's {len(names)}. "
            f"A cell that holds {delimiter!r} must be in quotes.",
        )
    _check_short_rows(table, text, heights == 1)
    return table


def _check_short_rows(table: Table, text: TextIO, one_line: np.ndarray) -> None:
    """Refuse rows with too few cells, which pandas would fill with missing values."""
    assert table.delimiter is not None
    last = max(np.flatnonzero(table.frame.columns != ""), default=0)
    if not table.frame.iloc[:, last].hasnans:
        return
    text.seek(0)
    delimiters = np.array([line.count(table.delimiter) for line in text])
    filled = table.frame.notna().any(axis=1).to_numpy()
    short = one_line & filled & (delimiters.take(table.frame.index - 1, mode="clip") < last)
    if short.any():
        raise table.error(short.argmax(), f"there are fewer cells than the header's {last + 1}.")


def _header(path: Path, text: TextIO, expected: re.Pattern[str]) -> tuple[int, str, list[str]]:
    """The header's line number, its delimiter and its names."""
    lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    candidates = [
        # numpy.savetxt writes the header as a comment.
        (number, delimiter, _cells(line.lstrip("#"), delimiter))
        for number, line in itertools.islice(lines, HEADER_WITHIN_LINES)
        for delimiter in DELIMITERS
    ]
    if not candidates:
        raise InputError(f"{path} is empty.")

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, int, int]:
        number, _, names = candidate
        return sum(bool(expected.fullmatch(name)) for name in names), -number, len(names)

    return max(candidates, key=merit)


def _cells(line: str, delimiter: str) -> list[str]:
    # Split by the wrong delimiter, a wide table's line is one cell, too long for the csv module.
    if delimiter not in line:
        return [line.strip().strip('"')]
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]
