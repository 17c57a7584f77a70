"""A table that was read from a file: its cells as numbers or categories, and where each row was."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from shiftbench.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"


@dataclasses.dataclass(frozen=True)
class Table:
    """`frame` is indexed by line in the file, or by row where there is no `delimiter` (Parquet).

    Only empty cells are missing: `NA` and `None` may be categories. Methods take rows by position.
    """

    path: Path
    frame: "pd.DataFrame"
    delimiter: str | None

    def place(self, row: int | np.integer) -> str:
        number = self.frame.index[row]
        return f"line {number}" if self.delimiter else f"row {number} (counting from 0)"

    def locate(self, row: int | np.integer) -> str:
        return f"{self.path}, {self.place(row)}"

    def error(self, row: int | np.integer, cause: str) -> InputError:
        return InputError(f"{self.locate(row)}: {cause}")

    def categories(self, name: str) -> tuple[np.ndarray, list[str]]:
        """Codes [N] into the column's distinct values, as text. An empty cell is ''.

        Values are in ascending order, by number in a column of numbers, and 3.0 is '3'.
        """
        try:
            codes, values = self.frame[name].factorize(sort=True, use_na_sentinel=False)
        except TypeError:
            raise InputError(f"{self.path}: '{name}' must hold one value in each cell.") from None
        texts = [
            "" if missing else _text(value)
            for value, missing in zip(values.tolist(), values.isna(), strict=True)
        ]
        distinct = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        return np.array([distinct[text] for text in texts])[codes], list(distinct)

    def numbers(self, names: Sequence[str], *, missing: bool = False) -> np.ndarray:
        """The columns as floats [N, len(names)]. With `missing`, an empty cell gives NaN."""
        columns = self.frame[list(names)]
        if not missing and (empty := np.argwhere(columns.isna().to_numpy())).size:
            row, column = empty[0]
            raise self.error(row, f"'{names[column]}' is empty or NaN.")
        texts = {
            name: cells.astype("string").str.strip().str.replace("−", "-")
            for name, cells in columns.items()
            if cells.dtype.kind not in "fiu"
        }
        self._check_commas(texts)
        narrow = all(dtype in (np.float16, np.float32) for dtype in columns.dtypes)
        values = np.empty(columns.shape, np.result_type(*columns.dtypes) if narrow else np.float64)
        for index, (name, cells) in enumerate(columns.items()):
            values[:, index] = (
                self._parsed(name, texts[name])
                if name in texts
                else cells.to_numpy(values.dtype, na_value=np.nan)
            )
        return values

    def _check_commas(self, texts: dict[str, "pd.Series"]) -> None:
        """Refuse `1,234` as ambiguous, unless semicolons or another cell show a decimal comma."""
        doubt = None
        for name, cells in texts.items():
            commas = cells.str.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?").to_numpy(bool, na_value=0)
            if self.delimiter == ";" or not cells[commas].str.fullmatch(THOUSANDS).all():
                return
            if commas.any() and not doubt:
                row = commas.argmax()
                doubt = self.error(
                    row,
                    f"the comma of '{cells.iloc[row]}' in '{name}' may mark decimals or "
                    "thousands. Write numbers with a decimal point and no separators.",
                )
        if doubt:
            raise doubt

    def _parsed(self, name: str, cells: "pd.Series") -> np.ndarray:
        values = np.empty(len(cells))
        pointed = cells.str.replace(",", ".").fillna("nan")
        for row, cell in enumerate(pointed.tolist()):
            try:
                values[row] = float(cell)
            except ValueError:
                shown = cells.iloc[row][:40]
                raise self.error(row, f"'{name}' holds '{shown}', not a number.") from None
        marks = [cells.str.contains(x, regex=False).to_numpy(bool, na_value=0) for x in ",."]
        if all(mark.any() for mark in marks):
            first, second = sorted(mark.argmax() for mark in marks)
            raise self.error(
                second,
                f"'{name}' holds both '{cells.iloc[first]}' and '{cells.iloc[second]}'. "
                "Write numbers with one decimal mark and no separators.",
            )
        return values


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
