"""The one reader of users' files: NumPy arrays, images, texts and tables."""

import contextlib
import csv
import dataclasses
import functools
import gzip
import io
import itertools
import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from shiftbench.core.errors import InputError, check_choice
from shiftbench.datasets.readers.table import Dialect, Table, check_size

if TYPE_CHECKING:
    import pandas as pd
    from PIL.Image import Image

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON_LINES = (".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", ".tab", ".txt", *JSON_LINES, *PARQUET, *WORKBOOKS)
"""Those that are text may be gzipped, as `.csv.gz`."""

ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251", "cp932", "gb18030"]
"""What Windows and Excel write in most of the world. Any other can be named."""

MAX_MESS = 100.0
"""No text is turned down for looking odd: tables of codes and symbols do."""

MAX_TEXT_BYTES = 2**32
NO_NAME, UNSAID = re.compile("(?!)"), Dialect()

IMAGE_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")
MAX_PIXELS = 64_000_000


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
            with Image.open(path, formats=_image_formats()) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise too_large
                yield image
        except Image.DecompressionBombError:
            raise too_large from None
        except (Image.UnidentifiedImageError, SyntaxError):
            formats = ", ".join(_image_formats())
            raise InputError(f"{path} is damaged, or in none of the formats {formats}.") from None


@functools.cache
def _image_formats() -> list[str]:
    """Pillow has read AVIF only since 11.2."""
    from PIL import Image

    Image.init()
    return [name for name in IMAGE_FORMATS if name in Image.OPEN]


def read_bytes(path: Path) -> bytes:
    with _reading(path):
        return path.read_bytes()


def read_npy(path: Path, *, max_values: int) -> np.ndarray:
    with _reading(path), path.open("rb") as file:
        return _read_array(file, str(path), path.stat().st_size, max_values)


def read_text(path: Path, encoding: str | None = None) -> tuple[str, str]:
    """The text of a file, which may be gzipped, and the encoding that was given or detected."""
    import charset_normalizer

    with _reading(path), (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        content = b"".join(
            itertools.islice(iter(lambda: file.read(2**24), b""), MAX_TEXT_BYTES // 2**24)
        )
        if file.read(1):
            raise InputError(f"{path} holds more text than the limit of {MAX_TEXT_BYTES:,} bytes.")
        if encoding:
            return content.decode(encoding).removeprefix("\ufeff"), encoding
    matches = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=MAX_MESS)
    if not matches:
        raise InputError(f"{path} is not text in any usual encoding.")
    # Valid UTF-8 is no guess, and Western text is often taken for a few Japanese characters.
    best = max(
        matches, key=lambda x: (x.encoding == "utf_8", x.encoding == "cp1252" and x.chaos < 0.2)
    )
    return str(best), best.encoding


def is_table(path: Path) -> bool:
    return _suffix(path) in TABLES


def read_table(
    path: Path,
    *,
    expected: re.Pattern[str],
    max_values: int,
    codes: re.Pattern[str] = NO_NAME,
    dialect: Dialect = UNSAID,
) -> Table:
    """Read a table in any of the formats `TABLES`, without its blank rows and unnamed columns.

    `expected` matches the names of columns that the caller looks for. The line with most of them
    is the header, which settles the delimiter and how many title lines there are. Columns whose
    names match `codes` keep their spelling, so that `categories` can tell 1.1 from 1.10.
    """
    from shiftbench.datasets.readers import delimited

    suffix, encoding = _suffix(path), "utf_8"
    with _reading(path):
        if suffix in PARQUET:
            return as_table(_read_parquet(path, max_values), path, dialect)
        if suffix in WORKBOOKS:
            text = _read_sheet(path, expected, dialect)
            dialect = dataclasses.replace(dialect, quotes="csv")
        else:
            text, encoding = read_text(path, dialect.encoding)
        if suffix in JSON_LINES:
            frame = _read_json_lines(text)
            check_size(str(path), frame.shape, max_values)
            table = as_table(frame, path, dialect)
        else:
            wanted = {"expected": expected, "codes": codes}
            table = _tidied(delimited.parse(path, text, dialect, max_values=max_values, **wanted))
    if dialect.encoding or encoding in ("utf_8", "ascii"):
        return table
    note = f"{path} was read as {encoding}; {dialect.setting('encoding', 'NAME')} sets another."
    return dataclasses.replace(table, notes=(note,))


def as_table(frame: "pd.DataFrame", path: Path, dialect: Dialect = UNSAID) -> Table:
    """A DataFrame as a table, which messages call `path`."""
    names = [re.sub(r"^__index_level_\d+__$", "", str(name).strip()) for name in frame.columns]
    return _tidied(Table(path, frame.set_axis(names, axis=1).reset_index(drop=True), None, dialect))


def _tidied(table: Table) -> Table:
    names = table.frame.columns
    if (repeated := names[names.duplicated() & (names != "")]).size:
        raise InputError(f"{table.path} has more than one column named '{repeated[0]}'.")
    frame = table.frame.loc[:, names != ""]
    if markers := table.dialect.missing:
        numbers = [float(x) for x in markers if re.fullmatch(r"[-+]?\d+(\.\d*)?", x)]
        frame = frame.apply(lambda x: x.mask(x.isin(numbers if x.dtype.kind in "fiu" else markers)))
    frame = frame.dropna(how="all")
    if frame.empty:
        raise InputError(f"{table.path} has no rows below its header.")
    return dataclasses.replace(table, frame=frame)


def _suffix(path: Path) -> str:
    """Such as `.csv`, for `a.CSV.gz` too."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn the libraries' complaints about a file into messages that name it."""
    try:
        if path.stat().st_size == 0 and path.is_file():
            raise InputError(f"{path} is empty.")
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"{path} is in another encoding: {error}.") from None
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
        entry = self.entries[name]
        with _reading(self.path), self.archive.open(entry) as file:
            return _read_array(file, f"{self.path}: '{name}'", entry.file_size, self.max_values)


def _read_array(file: IO[bytes], what: str, size: int, max_values: int) -> np.ndarray:
    """Read a .npy file of `size` bytes, once its header has been checked."""
    shape, _, dtype = _npy_header(file)
    if dtype.hasobject:
        raise InputError(
            f"{what} is a pickled array (dtype object), which is never loaded; "
            "save it as a rectangular array of numbers or of str."
        )
    check_size(what, shape, max_values)
    if math.prod(shape) * dtype.itemsize > size - file.tell():
        raise InputError(f"{what} is truncated: it holds less than its shape {shape}.")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy = np.lib.format
    short = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(file)


def _read_parquet(path: Path, max_values: int) -> "pd.DataFrame":
    from pyarrow import parquet

    with path.open("rb") as file:
        stored = parquet.ParquetFile(file)
        shape = stored.metadata.num_rows, stored.metadata.num_columns
        check_size(str(path), shape, max_values)
        return stored.read().to_pandas(ignore_metadata=True)


def _read_json_lines(text: str) -> "pd.DataFrame":
    from pyarrow import json

    return json.read_json(io.BytesIO(text.encode()), json.ReadOptions(block_size=2**26)).to_pandas()


def _read_sheet(path: Path, expected: re.Pattern[str], dialect: Dialect) -> str:
    """The chosen sheet, or else the only one that has an `expected` column, as CSV."""
    import pandas as pd
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(
            path, None, engine="calamine", header=None, dtype=object, keep_default_na=False
        )
    except CalamineError as error:
        raise ValueError(error) from error
    if dialect.sheet is not None:
        check_choice(f"sheet of {path}", dialect.sheet, sheets)
    filled = [name for name, cells in sheets.items() if cells.size]
    names = {x: sheets[x].head(50).astype(str).to_numpy().ravel() for x in filled}
    fitting = [x for x in filled if any(expected.fullmatch(name.strip()) for name in names[x])]
    chosen = [dialect.sheet] if dialect.sheet is not None else fitting or filled
    if len(chosen) > 1:
        raise InputError(
            f"{path} has the sheets {', '.join(chosen)}. "
            f"Choose one with {dialect.setting('sheet', 'NAME')}."
        )
    return sheets[chosen[0]].to_csv(header=False, index=False) if chosen else ""
