"""Parse CSV, TSV and the like into a `Table` whose rows know their line numbers."""

import csv
import io
import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd

from shiftbench.core.errors import InputError
from shiftbench.datasets.readers.table import Dialect, Table, check_size

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
NUMBER = r"[-+]?\d*[.,]?\d+(?:[eE][-+]?\d+)?"


def parse(
    path: Path,
    text: str,
    dialect: Dialect,
    *,
    expected: re.Pattern[str],
    codes: re.Pattern[str],
    max_values: int,
) -> Table:
    """The arguments are those of `files.read_table`, with the file's `text`."""
    lines = io.StringIO(text, newline=None).readlines()
    header_line, delimiter, names = header(path, lines, expected)
    check_size(str(path), (len(lines) - header_line, len(names)), max_values)
    # Unless commas divide the cells, 1.250 may be a thousand and more, so its spelling is kept.
    is_plain = dialect.decimal == "point" or (delimiter == "," and dialect.decimal is None)
    as_text = [index for index, name in enumerate(names) if not is_plain or codes.fullmatch(name)]
    try:
        # The spare column takes the empty cell after a trailing delimiter, and shows any other.
        frame = pd.read_csv(
            io.BytesIO(("\n" * header_line + "".join(lines[header_line:])).encode()),
            skiprows=header_line,
            sep=delimiter,
            names=range(len(names) + 1),
            dtype=dict.fromkeys(as_text, "string"),
            quoting=csv.QUOTE_NONE if dialect.quotes == "none" else csv.QUOTE_MINIMAL,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            dtype_backend="numpy_nullable",
        )
    except pd.errors.ParserError as error:
        if opened := re.search(r"inside string starting at row (\d+)", str(error)):
            raise _stray_quote(f"{path}, near line {int(opened[1]) + 1}", dialect) from None
        raise
    has_index = type(frame.index) is not pd.RangeIndex  # Pandas makes one of yet more cells.
    overflowing = frame.pop(len(names)).notna().to_numpy() | has_index
    heights = np.ones(len(frame), np.int64)
    if len(lines) - header_line > len(frame):
        for _, cells in frame.select_dtypes("string").items():
            heights += cells.str.count("\n").fillna(0).to_numpy(np.int64)
    frame.index, frame.columns = header_line + 1 + heights.cumsum() - heights, names
    table = Table(path, frame, delimiter, dialect)
    _check_quotes(table, lines, heights)
    if overflowing.any():
        raise table.error(
            overflowing.argmax(),
            f"there are more cells than the header's {len(names)}. "
            f"A cell that holds {delimiter!r} must be in quotes, and a first column of row names, "
            "as R's write.table has, needs a name in the header.",
        )
    _check_short_rows(table, lines, heights == 1)
    return table


def header(path: Path, lines: list[str], expected: re.Pattern[str]) -> tuple[int, str, list[str]]:
    """The header's line number, its delimiter and its names."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    candidates = [
        # numpy.savetxt writes the header as a comment.
        (number, delimiter, _cells(line.lstrip("#"), delimiter))
        for number, line in itertools.islice(filled, HEADER_WITHIN_LINES)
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


def _check_quotes(table: Table, lines: list[str], heights: np.ndarray) -> None:
    """Refuse cells of several lines that may be rows which a stray quote has swallowed."""
    assert table.delimiter is not None
    tall = np.flatnonzero(heights > 1)
    if table.dialect.quotes or not tall.size:
        return
    starts = table.frame.index[tall] - 1
    records = [
        lines[start : start + height] for start, height in zip(starts, heights[tall], strict=True)
    ]
    telling = _telling_columns(table.frame[heights == 1])
    are_rows = [all(_is_row(line, table, telling) for line in x if line.strip()) for x in records]
    if any(are_rows) if telling else all(are_rows):
        raise _stray_quote(table.locate(tall[are_rows.index(True)]), table.dialect)
    quoted = rf'(?: *"(?:[^"]|"")*+" *|(?! *")[^{table.delimiter}\n]*+)'
    well_formed = re.compile(rf"{quoted}(?:[{table.delimiter}]{quoted})*+\n?")
    for row, record in zip(tall, records, strict=True):
        if not well_formed.fullmatch("".join(record)):
            raise _stray_quote(table.locate(row), table.dialect)


def _telling_columns(frame: pd.DataFrame) -> dict[int, re.Pattern[str]]:
    """By position, what the cells look like in the columns of numbers or of a few labels."""
    patterns = {}
    for index, (_, cells) in enumerate(frame.head(1000).items()):
        texts = cells.dropna().astype(str).str.strip()
        if 0 < texts.nunique() <= min(20, len(texts) / 5):
            patterns[index] = re.compile("|".join([NUMBER, *map(re.escape, texts.unique())]))
        elif len(texts) and texts.str.fullmatch(NUMBER).all():
            patterns[index] = re.compile(NUMBER)
    return patterns


def _is_row(line: str, table: Table, telling: dict[int, re.Pattern[str]]) -> bool:
    """Whether a line could be a whole row, counting its cells from either end."""
    cells, width = [x.strip(' "\n') for x in line.split(table.delimiter)], len(table.frame.columns)
    fitting = [
        pattern.fullmatch(cells[index]) or pattern.fullmatch(cells[index - width])
        for index, pattern in telling.items()
        if len(cells) >= width
    ]
    return len(cells) >= width > 1 and 2 * sum(map(bool, fitting)) >= len(fitting)


def _stray_quote(place: str, dialect: Dialect) -> InputError:
    return InputError(
        f"{place}: a quote opens a cell that runs on over the next rows. If the cell has several "
        f"lines, set {dialect.setting('quotes', 'csv')}; if quotes are ordinary characters in "
        f"this file, {dialect.setting('quotes', 'none')}."
    )


def _check_short_rows(table: Table, lines: list[str], one_line: np.ndarray) -> None:
    """Refuse rows with too few cells, which pandas would fill with missing values."""
    assert table.delimiter is not None
    last = max(np.flatnonzero(table.frame.columns != ""), default=0)
    if not table.frame.iloc[:, last].hasnans:
        return
    delimiters = np.array([line.count(table.delimiter) for line in lines])
    filled = table.frame.notna().any(axis=1).to_numpy()
    short = one_line & filled & (delimiters.take(table.frame.index - 1, mode="clip") < last)
    if short.any():
        raise table.error(short.argmax(), f"there are fewer cells than the header's {last + 1}.")
