"""A table that was read from a file: its cells as numbers or categories, and where each row was."""

import dataclasses
import functools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from shiftbench.core.errors import InputError, check_choice, unknown

if TYPE_CHECKING:
    import pandas as pd

GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"
"""A whole number whose thousands are divided by the mark `{0}`."""

FRACTION = r"[-+]?\d*[{0}]\d+(?:[eE][-+]?\d+)?"


@dataclasses.dataclass(frozen=True)
class Dialect:
    """The user's word on what a file leaves ambiguous; None where they have not said.

    `quotes` is "csv" or "none". `missing` lists cells that stand for an empty one. Messages name
    these as the flags of `score` or, with `as_flags` false, as `dataset.*` settings.
    """

    encoding: str | None = None
    decimal: str | None = None
    quotes: str | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()
    as_flags: bool = True

    def __post_init__(self) -> None:
        check_choice("decimal mark", self.decimal or "point", ("point", "comma"))
        check_choice("kind of quotes", self.quotes or "csv", ("csv", "none"))
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise unknown("encoding", self.encoding, ("utf-8", "utf-16", "cp1252")) from None

    def setting(self, name: str, value: str) -> str:
        return f"--{name} {value}" if self.as_flags else f"dataset.{name}={value}"


def check_size(what: str, shape: tuple[int, ...], max_values: int) -> None:
    if math.prod(shape) > max_values:
        size = " × ".join(f"{length:,}" for length in shape)
        raise InputError(f"{what} has {size} values; the limit is {max_values:,}.")


@dataclasses.dataclass(frozen=True)
class Table:
    """`frame` is indexed by line in the file, or by row where there is no `delimiter`.

    Only empty cells are missing: `NA` and `None` may be categories. Methods take rows by position.
    `notes` tell the user how the file was read, where that was not certain.
    """

    path: Path
    frame: "pd.DataFrame"
    delimiter: str | None
    dialect: Dialect = Dialect()
    notes: tuple[str, ...] = ()

    def place(self, row: int | np.integer) -> str:
        number = self.frame.index[row]
        return f"line {number}" if self.delimiter else f"row {number} (counting from 0)"

    def locate(self, row: int | np.integer) -> str:
        return f"{self.path}, {self.place(row)}"

    def error(self, row: int | np.integer, cause: str) -> InputError:
        return InputError(f"{self.locate(row)}: {cause}")

    def categories(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Codes [N] into the column's distinct values, as text. An empty cell is ''.

        Values are in ascending order, by number in a column of numbers. There 3.0 and 03 are '3',
        unless that would merge codes that are spelt differently, such as 1.1 and 1.10.
        """
        try:
            codes, values = self.frame[name].factorize(sort=True, use_na_sentinel=False)
        except TypeError:
            raise InputError(f"{self.path}: '{name}' must hold one value in each cell.") from None
        texts = [
            "" if missing else _text(value)
            for value, missing in zip(values.tolist(), values.isna(), strict=True)
        ]
        distinct = list(dict.fromkeys(texts))
        if self.delimiter and values.dtype == "string":
            texts, distinct = _as_numbers(texts)
        position = {text: code for code, text in enumerate(distinct)}
        return np.array([position[text] for text in texts])[codes], distinct

    def numbers(
        self, names: Sequence[str], *, missing: bool = False, markers: Sequence[str] = ()
    ) -> np.ndarray:
        """The columns as floats [N, len(names)]. With `missing`, an empty cell gives NaN.

        So does one of the lower-case `markers`, in any letter case.
        """
        columns = self.frame[list(names)]
        if not missing and (empty := np.argwhere(columns.isna().to_numpy())).size:
            row, column = empty[0]
            raise self.error(row, f"'{names[column]}' is empty or NaN.")
        narrow = all(dtype in (np.float16, np.float32) for dtype in columns.dtypes)
        values = np.empty(columns.shape, np.result_type(*columns.dtypes) if narrow else np.float64)
        for index, (name, cells) in enumerate(columns.items()):
            if cells.dtype.kind in "fiu":
                values[:, index] = cells.to_numpy(values.dtype, na_value=np.nan)
            else:
                texts = _stripped(cells)
                values[:, index] = self._parsed(name, texts.mask(texts.str.lower().isin(markers)))
        return values

    def _parsed(self, name: str, cells: "pd.Series") -> np.ndarray:
        if self.dialect.decimal:
            separator = "," if self.dialect.decimal == "point" else "."
            grouped = _matching(cells, GROUPED.format(separator) + rf"(?:[^{separator}]\d*)?")
            plain = cells.mask(grouped, cells.str.replace(separator, "", regex=False))
            if (stray := _holding(plain, separator)).any():
                raise self._no_number(name, cells, stray.argmax())
        else:
            self._check_marks(name, plain := cells)
        pointed = plain.str.replace(",", ".", regex=False).fillna("nan")
        try:
            return pointed.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
        except ValueError:
            row = next(row for row, cell in enumerate(pointed) if _number(cell) is None)
            raise self._no_number(name, cells, row) from None

    def _check_marks(self, name: str, cells: "pd.Series") -> None:
        """Refuse a point or comma that may divide thousands, and a column with both."""
        points, commas = _holding(cells, "."), _holding(cells, ",")
        advice = " or ".join(self.dialect.setting("decimal", x) for x in ("point", "comma"))
        for mark, holding in ((".", points), (",", commas)):
            grouped = _matching(cells, GROUPED.format(mark) + r"(?:[.,]\d*)?")
            if (beyond := grouped & ~_matching(cells, FRACTION.format(mark))).any():
                shown = cells.iloc[beyond.argmax()]
                cause = f"'{shown}' in '{name}' has separators of thousands. Set {advice}."
                raise self.error(beyond.argmax(), cause)
            if grouped.any() and grouped[holding].all() and not self._is_decimal(mark, cells):
                raise self.error(
                    grouped.argmax(),
                    f"the '{mark}' of '{cells.iloc[grouped.argmax()]}' in '{name}' may mark "
                    f"decimals or thousands. Name the decimal mark: {advice}.",
                )
        if points.any() and commas.any():
            first, second = sorted((points.argmax(), commas.argmax()))
            raise self.error(
                second,
                f"'{name}' holds both '{cells.iloc[first]}' and '{cells.iloc[second]}'. "
                f"Write numbers with one decimal mark, or set {advice}.",
            )

    def _is_decimal(self, mark: str, cells: "pd.Series") -> bool:
        """Whether `mark` stands before decimals, in `cells` where all could be thousands."""
        if self._proven_marks:
            return self._proven_marks == {mark} or (mark == "." and self.delimiter == ",")
        if mark == ",":
            return self.delimiter == ";"
        has_small_numbers = _matching(cells, r"[-+]?\d{1,3}").any()
        return self.delimiter in (",", None) or not (self.delimiter == ";" or has_small_numbers)

    @functools.cached_property
    def _proven_marks(self) -> set[str]:
        """The marks that some cell of the table can only mean as a decimal mark."""
        texts = [_stripped(x) for _, x in self.frame.items() if x.dtype.kind not in "fiu"]
        return {
            mark
            for mark in ".,"
            for x in texts
            if (_matching(x, FRACTION.format(mark)) & ~_matching(x, GROUPED.format(mark))).any()
        }

    def _no_number(self, name: str, cells: "pd.Series", row: int | np.integer) -> InputError:
        return self.error(row, f"'{name}' holds '{cells.iloc[row][:40]}', not a number.")


def _stripped(cells: "pd.Series") -> "pd.Series":
    return cells.astype("string").str.strip().str.replace("−", "-")


def _matching(cells: "pd.Series", pattern: str) -> np.ndarray:
    return cells.str.fullmatch(pattern).to_numpy(bool, na_value=False)


def _holding(cells: "pd.Series", mark: str) -> np.ndarray:
    return cells.str.contains(mark, regex=False).to_numpy(bool, na_value=False)


def _as_numbers(texts: list[str]) -> tuple[list[str], list[str]]:
    """Each of a column's values in its plainest spelling, and the distinct ones in order."""
    distinct = list(dict.fromkeys(texts))
    if all(text.lower() in ("true", "false", "") for text in distinct):
        texts = [text.capitalize() for text in texts]
        return texts, sorted(set(texts), key=lambda text: (not text, text))
    if any(text and _number(text) is None for text in distinct):
        return texts, distinct
    spelt = [re.sub(r"(?<=\d)\.0*$", "", text) for text in texts]
    plain = [x and _text(int(x) if x.lstrip("+-").isdigit() else float(x)) for x in spelt]
    texts = plain if len(set(plain)) == len(set(spelt)) else spelt
    return texts, sorted(set(texts), key=lambda text: (float(text or "inf"), text))


def _number(text: str) -> float | None:
    try:
        return float(text) if text.isascii() and "_" not in text else None
    except ValueError:
        return None


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
