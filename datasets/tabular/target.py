"""The column to predict: its classes or numbers, and columns that give it away."""

import math
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.datasets.copies import numbered
from shiftbench.datasets.readers.table import Table
from shiftbench.datasets.tabular import columns

MAX_UNASKED_CLASSES = 20
MAX_CLASSES = 1_000
NO_CLASS = set(columns.MISSING) - {"-", "none"}
"""Targets that count as missing. `-` and `none` do not, since classes are often named so."""

MAX_CHANCE = 1e-6
"""A match that shuffled columns would give more often than this may be an honest one."""

MAX_UNEXPLAINED = 1e-6
"""The share of the target's variance that rounding may leave to an affine copy."""

MIN_POINTS_ON_LINE = 10


def read(table: Table, name: str, task: str | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """Class indices [N] with their names, or for regression float64 values [N] with none."""
    if task == "regression":
        values = columns.numbers(table, name)
        if (missing := np.isnan(values)).any():
            raise table.error(missing.argmax(), f"the target '{name}' is missing.")
        return values, ()
    labels, classes = _composed(*table.categories(name))
    if "" in classes:
        raise table.error((labels == classes.index("")).argmax(), f"the target '{name}' is empty.")
    counted = f"{table.path}: the target '{name}' has {len(classes):,} distinct values"
    hint = " If it holds classes: dataset.task=classification."
    if task is None and (gaps := np.array([x.lower() in NO_CLASS for x in classes])[labels]).any():
        row = gaps.argmax()
        raise table.error(
            row,
            f"the target '{name}' is missing. "
            f"If '{classes[labels[row]]}' is a class: dataset.task=classification.",
        )
    if task is None and columns.holds_numbers(table, name):
        values = columns.numbers(table, name, hint=hint)
        if (missing := np.isnan(values)).any():
            raise table.error(missing.argmax(), f"the target '{name}' is missing.{hint}")
        if len(classes) > (2 if (values % 1).any() else MAX_UNASKED_CLASSES):
            raise InputError(
                f"{counted}, all numbers. Set dataset.task=regression, or "
                "dataset.task=classification if they are classes."
            )
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{counted}; the limit is {MAX_CLASSES:,} classes.")
    if task is None:
        _refuse_other_spellings(table, name, labels, classes)
    return labels, tuple(classes)


def _composed(labels: np.ndarray, classes: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """The labels and classes, with an accented letter one class however it is stored."""
    codes: dict[str, int] = {}
    merged = [codes.setdefault(unicodedata.normalize("NFC", x), len(codes)) for x in classes]
    return np.array(merged)[labels], list(codes)


def _refuse_other_spellings(
    table: Table, name: str, labels: np.ndarray, classes: Sequence[str]
) -> None:
    """Refuse classes that differ only in case, spacing, letter width or a closing stop."""
    commonest: dict[str, str] = {}
    for code in np.argsort(-np.bincount(labels), kind="stable"):
        text = classes[code]
        plain = " ".join(unicodedata.normalize("NFKC", text).casefold().rstrip(".,;").split())
        if (usual := commonest.setdefault(plain, text)) != text:
            raise table.error(
                (labels == code).argmax(),
                f"the target '{name}' is '{text}', and elsewhere '{usual}'. Spell them alike. "
                "If they are two classes: dataset.task=classification.",
            )


def trained_classes(
    table: Table,
    target: str,
    labels: np.ndarray,
    classes: tuple[str, ...],
    masks: Mapping[str, np.ndarray],
) -> tuple[np.ndarray, tuple[str, ...]]:
    """The labels as indices into the classes of the training rows."""
    trained = np.unique(labels[masks["train"]])
    if (new := np.any(list(masks.values()), axis=0) & ~np.isin(labels, trained)).any():
        row = new.argmax()
        raise table.error(row, f"'{target}' is '{classes[labels[row]]}', as in no training row.")
    return np.searchsorted(trained, labels).astype(np.int32), tuple(classes[x] for x in trained)


def refuse_copies(
    table: Table, name: str, labels: np.ndarray, inputs: Sequence[columns.Column]
) -> None:
    """Refuse an undeclared column that is the target under other names, or in other units."""
    is_regression = labels.dtype.kind == "f"
    codes = numbered(labels)
    # In repeated rows, every measurement matches a continuous target one to one.
    can_be_renamed = not is_regression or codes.max() < MAX_UNASKED_CLASSES
    for column in (x for x in inputs if not x.declared):
        known = ~column.missing
        views: list[slice | np.ndarray] = [slice(None)]
        if 0.5 <= known.mean() < 1:
            views.append(known)
        renamed = can_be_renamed and any(
            _renames(column.values[rows], codes[rows], len(inputs)) for rows in views
        )
        if renamed or (
            is_regression and column.is_numeric and _on_a_line(column.values, labels, known)
        ):
            kind = "numeric" if column.is_numeric else "categorical"
            raise InputError(
                f"{table.path}: '{column.name}' is a copy of the target '{name}'. Leave it out "
                f"with dataset.drop=[{column.name}]. If it is known before the target is, "
                f"dataset.{kind}=[{column.name}] keeps it."
            )


def _renames(values: np.ndarray, codes: np.ndarray, tries: int) -> bool:
    """Whether values and classes match one to one, as chance would not in so many `tries`."""
    counts = np.bincount(codes)
    of_class = np.zeros(len(counts), values.dtype)
    of_class[codes] = values
    for rows in (slice(100), slice(None)):
        if not np.array_equal(values[rows], of_class[codes[rows]], equal_nan=True):
            return False
    classes = np.count_nonzero(counts)
    if len(np.unique(of_class[counts > 0])) < classes:
        return False
    matching_orders = sum(math.lgamma(count + 1) for count in (classes, *counts))
    return matching_orders - math.lgamma(len(codes) + 1) < math.log(MAX_CHANCE / tries)


def _on_a_line(values: np.ndarray, targets: np.ndarray, known: np.ndarray) -> bool:
    x, y = values[known], targets[known]
    if known.mean() < 0.5 or not (np.ptp(x) and np.ptp(y)):
        return False
    if 1 - np.corrcoef(x, y)[0, 1] ** 2 > MAX_UNEXPLAINED:
        return False
    # A few far rows, such as -999 in both columns, would make any two columns correlate.
    _, distinct = np.unique(y, return_index=True)
    middle = distinct[len(distinct) // 10 : len(distinct) - len(distinct) // 10]
    if len(distinct) < MIN_POINTS_ON_LINE or not np.ptp(x[middle]):
        return False
    return bool(1 - np.corrcoef(x[middle], y[middle])[0, 1] ** 2 <= 100 * MAX_UNEXPLAINED)
