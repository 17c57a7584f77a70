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
class Encoded:
    """`inputs` [N, F] for all rows, with `Task.categories`, and what became of the columns."""

    inputs: np.ndarray
    categories: tuple[int, ...]
    dropped: dict[str, str] = dataclasses.field(default_factory=dict)
    categorical: tuple[str, ...] = ()
    kind: Literal["table", "text"] = "table"


def encode(
    table: Table,
    names: Sequence[str],
    train: np.ndarray,
    numeric: Collection[str],
    categorical: Collection[str],
) -> Encoded:
    """Encode the columns `names` as standardised numbers, then codes, fitted to the mask `train`.

    A missing number is imputed by the mean, with an indicator column. A column that is declared
    `numeric` or `categorical` is never taken for an identifier.
    """
    blocks, codes, dropped = [], {}, {}
    for name in names:
        declared = name in numeric or name in categorical
        if name in numeric or (not declared and holds_numbers(table, name)):
            hint = f" If it holds categories, set dataset.categorical=[{name}]."
            values = numbers(table, name, hint=hint)
            block = _standardised(values, train)
            if not block:
                dropped[name] = "constant"
            elif not declared and _counts_rows(name, values):
                dropped[name] = "an identifier"
            else:
                blocks += block
        else:
            values = table.categories(name)[0]
            distinct = np.count_nonzero(np.bincount(values[train]))
            if distinct == 1:
                dropped[name] = "constant"
            elif not declared and distinct > MAX_DISTINCT_SHARE * train.sum():
                dropped[name] = "an identifier"
            else:
                codes[name] = _coded(values, train)
    inputs = np.empty((len(train), len(blocks) + len(codes)), np.float32)
    for index, column in enumerate([*blocks, *codes.values()]):
        inputs[:, index] = column
    counts = tuple(int(column.max()) + 1 for column in codes.values())
    return Encoded(inputs, counts, dropped, tuple(codes))


def holds_numbers(table: Table, name: str) -> bool:
    """Whether most of the cells that are not missing are numbers."""
    dtype = table.frame[name].dtype
    if dtype.kind in "fiu" or dtype.name == "category":
        return dtype.name != "category"
    codes, values = table.categories(name)
    counts = np.bincount(codes)
    present = np.array([value.lower() not in MISSING for value in values])
    numeric = np.array([bool(NUMBER.fullmatch(value)) for value in values])
    return bool(2 * counts[numeric].sum() > counts[present].sum())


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


def commonest(counts: np.ndarray, max_count: int) -> np.ndarray:
    """The indices of up to `max_count` counts above 1, largest first; ties keep their order."""
    return np.argsort(-counts, kind="stable")[: min(max_count, (counts > 1).sum())]


def _standardised(values: np.ndarray, train: np.ndarray) -> list[np.ndarray]:
    """The standardised values and their missing-value indicator, unless constant in training."""
    columns = []
    for column in (values, np.isnan(values).astype(np.float64)):
        known = column[train & ~np.isnan(column)]
        if known.size and known.min() < known.max():
            columns.append(np.nan_to_num((column - known.mean()) / known.std()))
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
