"""A table's columns as network inputs, with all statistics taken from the training rows."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.datasets.readers.table import Table

UNSEEN = 0
"""The code of the values that training has seen once or never."""

MAX_CATEGORIES = 10_000
MAX_DISTINCT_SHARE = 0.9
MISSING = ("", "?", "-", "na", "n/a", "#n/a", "nan", "none", "null")
"""What stands for a missing value in a column of numbers, in any letter case."""

AMOUNT = (
    r"[-+−]?[$€£]?(inf|(?=[.,]?\d)(\d{1,3}([.,'\s]\d{3})+|\d*)([.,]\d*)?([eE][-+]?\d+)?)\s?[%$€£]?"
)
NUMBER = re.compile(rf"{AMOUNT}-?|\({AMOUNT}\)")
"""Also forms that are not read, as `$4 550` or `(12)`, which are refused, not made categories."""

IDENTIFIER = re.compile(r"(?i:(.*[-_ .])?(id|index|key|row))|.*[a-z](Id|ID)|Unnamed: [\d.]+")


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """Float `values` [N], or integer codes of categories. A `declared` column is no identifier."""

    name: str
    values: np.ndarray
    missing: np.ndarray
    declared: bool

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind == "f"


@dataclasses.dataclass(frozen=True, eq=False)
class Encoded:
    """`inputs` [N, F] for all rows, with `Task.categories`, and what became of the columns."""

    inputs: np.ndarray
    categories: tuple[int, ...]
    dropped: dict[str, str] = dataclasses.field(default_factory=dict)
    categorical: tuple[str, ...] = ()
    kind: Literal["table", "text"] = "table"


def read(table: Table, name: str, numeric: Collection[str], categorical: Collection[str]) -> Column:
    """The column as it is declared, or else as its content suggests."""
    declared = name in numeric or name in categorical
    if name in numeric or (not declared and holds_numbers(table, name)):
        hint = f" If it holds categories, set dataset.categorical=[{name}]."
        values = numbers(table, name, hint=hint)
        return Column(name, values, np.isnan(values), declared)
    codes, texts = table.categories(name)
    return Column(name, codes, np.array([not text for text in texts])[codes], declared)


def reason_to_drop(column: Column, train: np.ndarray) -> str | None:
    """Why nothing can be learnt from the column in the rows of the mask `train`, if so."""
    if column.is_numeric:
        gaps = column.missing[train]
        constant = gaps.all() or (
            not gaps.any() and not _varies(column.values[train], column.values)
        )
        identifies = _counts_rows(column.name, column.values)
    else:
        distinct = np.count_nonzero(np.bincount(column.values[train]))
        constant, identifies = distinct == 1, distinct > MAX_DISTINCT_SHARE * train.sum()
    if constant:
        return "constant"
    return "an identifier" if identifies and not column.declared else None


def encode(columns: Sequence[Column], train: np.ndarray) -> Encoded:
    """Encode the columns as standardised numbers, then codes, fitted to the mask `train`.

    A missing number is imputed by the mean, with an indicator column.
    """
    blocks, codes, dropped = [], {}, {}
    for column in columns:
        if reason := reason_to_drop(column, train):
            dropped[column.name] = reason
        elif column.is_numeric:
            blocks += _standardised(column.values, train)
        else:
            codes[column.name] = _coded(column.values, train)
    inputs = np.empty((len(train), len(blocks) + len(codes)), np.float32)
    for index, values in enumerate([*blocks, *codes.values()]):
        inputs[:, index] = values
    counts = tuple(int(column.max()) + 1 for column in codes.values())
    return Encoded(inputs, counts, dropped, tuple(codes))


def holds_numbers(table: Table, name: str) -> bool:
    """Whether most of the cells that are not missing are numbers."""
    dtype = table.frame[name].dtype
    if dtype.kind in "fiu" or dtype.name == "category":
        return dtype.name != "category"
    if is_digits(table, name):
        return True
    codes, values = table.categories(name)
    counts = np.bincount(codes)
    present = np.array([value.lower() not in MISSING for value in values])
    numeric = np.array([bool(NUMBER.fullmatch(value)) for value in values])
    return bool(2 * counts[numeric].sum() > counts[present].sum())


def is_digits(table: Table, name: str) -> bool:
    """Whether most cells are text of digits alone: a quick test for a long column of ids."""
    cells = table.frame[name]
    return bool(cells.dtype == "string" and 2 * cells.str.isdecimal().sum() > len(cells))


def numbers(table: Table, name: str, *, hint: str = "") -> np.ndarray:
    """The column as float64 [N], with NaN where it is missing."""
    try:
        column = table.numbers([name], missing=True, markers=MISSING)
    except InputError as error:
        raise InputError(f"{error}{hint}") from None
    values = column[:, 0].astype(np.float64)
    if (huge := np.abs(values) > np.finfo(np.float32).max).any():
        raise table.error(huge.argmax(), f"'{name}' holds {values[huge][0]:g}, which is too large.")
    return values


def is_constant(values: np.ndarray) -> bool:
    """Whether numbers, none of them NaN, differ by no more than rounding.

    Whole numbers are exact. Rounding in float32 leaves a few neighbouring values, unlike a fine
    measurement. Rounding about 0 leaves tiny multiples of a power of two, unlike a small unit.
    """
    spread, size = np.ptp(values), np.abs(values).max()
    if spread and size < 1e-12:
        steps = values * 2.0**62
        if np.allclose(steps, np.rint(steps), rtol=1e-11, atol=0):
            return True
    if spread > 1e-6 * size or (size < 2**53 and not (values % 1).any()):
        return not spread
    return bool(spread <= 1e-13 * size or _are_float32_neighbours(np.unique(values)))


def _are_float32_neighbours(distinct: np.ndarray) -> bool:
    return len(distinct) <= 8 and np.ptp(distinct) <= 4 * np.spacing(np.float32(abs(distinct[0])))


def some(values: Sequence[str]) -> str:
    """The first values, as a list for a message."""
    more = f" and {len(values) - 20:,} more" if len(values) > 20 else ""
    return ", ".join(values[:20]) + more


def commonest(counts: np.ndarray, max_count: int) -> np.ndarray:
    """The indices of up to `max_count` counts above 1, largest first; ties keep their order."""
    return np.argsort(-counts, kind="stable")[: min(max_count, (counts > 1).sum())]


def _varies(known: np.ndarray, column: np.ndarray) -> bool:
    """Whether the training values `known` differ by more than rounding on the `column`'s scale."""
    return not is_constant(known) and np.ptp(known) > 1e-12 * np.nanmax(np.abs(column))


def _standardised(values: np.ndarray, train: np.ndarray) -> list[np.ndarray]:
    """The standardised values and their missing-value indicator, unless constant in training."""
    columns = []
    for column in (values, np.isnan(values).astype(np.float64)):
        known = column[train & ~np.isnan(column)]
        if known.size and _varies(known, column):
            columns.append(np.nan_to_num((column - known.mean()) / known.std()).astype(np.float32))
    return columns


def _counts_rows(name: str, values: np.ndarray) -> bool:
    """Whether a column is a row id: nearly distinct integers, consecutive or named as an id."""
    known = values[~np.isnan(values)]
    if (known != np.floor(known)).any():
        return False
    if (distinct := len(np.unique(known))) <= MAX_DISTINCT_SHARE * len(values):
        return False
    return bool(IDENTIFIER.fullmatch(name) or np.ptp(known) == distinct - 1)


def _coded(values: np.ndarray, train: np.ndarray) -> np.ndarray:
    counts = np.bincount(values[train], minlength=values.max() + 1)
    common = commonest(counts, MAX_CATEGORIES)
    codes = np.full(len(counts), UNSEEN)
    codes[common] = UNSEEN + 1 + np.arange(len(common))
    return codes[values]
