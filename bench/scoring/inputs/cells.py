"""The cells of a table of predictions, as numbers and as labels."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from shiftbench.datasets.readers.table import Table
from shiftbench.scoring.inputs.labels import Categories, categories, from_one_hot


def holds_lists(table: Table, name: str) -> bool:
    cells = table.frame[name]
    first = cells.get(cells.first_valid_index())
    if isinstance(first, str):
        return first.startswith("[") and first[1:].lstrip(" +-.")[:1].isdigit() and "]" in first
    return isinstance(first, list | tuple | np.ndarray)


def numbers(table: Table, columns: Sequence[str]) -> np.ndarray:
    """[N, K], from K columns or from one whose cells are lists."""
    if len(columns) == 1 and holds_lists(table, columns[0]):
        return _lists(table, columns[0])
    return table.numbers(columns)


def shares(table: Table, columns: Sequence[str]) -> tuple[np.ndarray, bool]:
    """The same for probabilities, and whether all of them have a percent sign."""
    cells = table.frame[list(columns)]
    if not all(str(cell).endswith("%") for cell in cells.iloc[0]):
        return numbers(table, columns), False
    texts = cells.astype("string")
    signed = bool(texts.apply(lambda x: x.str.endswith("%")).all(axis=None))
    bare = texts.apply(lambda x: x.str.removesuffix("%")) if signed else texts
    return dataclasses.replace(table, frame=bare).numbers(columns), signed


def labels(table: Table, name: str) -> Categories:
    """Labels as they are spelt, since only a second column can tell whether 007 is 7."""
    if holds_lists(table, name) and table.delimiter is None:
        lists = _lists(table, name)
        return categories(lists[:, 0] if lists.shape[1] == 1 else from_one_hot(lists, table.locate))
    return dataclasses.replace(table, delimiter=None).categories(name)


def _lists(table: Table, name: str) -> np.ndarray:
    rows: list[np.ndarray] = []
    for row, cell in enumerate(table.frame[name]):
        items = cell.strip("[] ").replace(",", " ").split() if isinstance(cell, str) else cell
        try:
            values = np.asarray(items, np.float64)
        except (TypeError, ValueError):
            values = np.empty(0)
        if values.ndim != 1 or not values.size or (rows and values.shape != rows[0].shape):
            raise table.error(row, f"'{name}' must hold lists of numbers, all of one length.")
        rows.append(values)
    return np.stack(rows)
