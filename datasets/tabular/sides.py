"""The columns that say on which side a row belongs: its split, its subject, its natural shift."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.datasets.copies import set_apart
from shiftbench.datasets.leaks import NONE
from shiftbench.datasets.readers.table import Table
from shiftbench.datasets.tabular import columns, tokens
from shiftbench.datasets.tabular.reading import SUBJECT, Reading, Rows

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
FRACTION = re.compile(r"-?\d*[.,]\d+")
MANY_SUBJECTS = 21
MAX_ROWS_A_SUBJECT = 50


def split_column(rows: Rows, reading: Reading, free: Sequence[str]) -> str | None:
    """The column of the user's own splits: the named one, or one of `free` that holds their names.

    Of a column named `split`, one such cell is enough, so that a misspelt one is refused.
    """
    table = rows.table
    if reading.split_column not in (None, NONE):
        if len(rows.sizes) > 1:
            raise InputError(f"{table.path} comes with splits; dataset.split_column needs none.")
        return reading.split_column
    if reading.split_column == NONE or len(rows.sizes) > 1:
        return None
    found = []
    for name in free:
        is_named = name.lower() == "split"
        if is_named or str(table.frame[name].iloc[0]).strip().lower() in SPLITS:
            parts = {SPLITS.get(value.lower()) for value in table.categories(name)[1]}
            if is_named and parts != {None}:
                return name
            if None not in parts and parts > {"train"}:
                found.append(name)
    if len(found) > 1:
        raise InputError(
            f"{table.path}: {' and '.join(found)} each name splits. Choose one, as in "
            f"dataset.split_column={found[0]}, or set dataset.split_column={NONE}."
        )
    return found[0] if found else None


def given_parts(rows: Rows, column: str | None) -> dict[str, np.ndarray]:
    """Masks [N] of `train`, and of the other splits that the source or its `column` has."""
    table = rows.table
    if column is None:
        sizes = rows.sizes or {"train": len(table.frame)}
        codes, names = np.repeat(range(len(sizes)), list(sizes.values())), list(sizes)
    else:
        codes, values = table.categories(column)
        for code, value in enumerate(values):
            if value.lower() not in SPLITS:
                raise table.error(
                    (codes == code).argmax(),
                    f"'{column}' is '{value}', which is none of {', '.join(SPLITS)}. "
                    f"To have the splits drawn, set dataset.split_column={NONE}.",
                )
        names = [SPLITS[value.lower()] for value in values]
    return {name: (np.array(names) == name)[codes] for name in dict.fromkeys(("train", *names))}


def natural(table: Table, reading: Reading) -> dict[str, np.ndarray]:
    """A mask [N] for each value that is held out, under the name COLUMN=VALUE."""
    if (name := reading.shift_column) is None:
        return {}
    codes, values = table.categories(name)
    for value in reading.shift_values:
        if value not in values:
            raise InputError(
                f"{table.path}: '{name}' is never '{value}'. It has {columns.some(values)}."
            )
    return {f"{name}={value}": codes == values.index(value) for value in reading.shift_values}


def subjects(
    table: Table, group: str | None, free: Sequence[str], labels: np.ndarray
) -> dict[str, np.ndarray]:
    """Ids [N] of the subjects in the column `group`, or else in each of `free` that has such."""
    if group is not None:
        return {} if group == NONE else {group: _subject_ids(table, group)[0]}
    found = {}
    for name in free:
        if SUBJECT.fullmatch(name) and _may_name_subjects(table, name):
            ids, known = _subject_ids(table, name)
            counts = np.unique(ids[known], return_counts=True)[1]
            if _are_subjects(counts) and not _are_classes(ids[known], labels[known]):
                found[name] = ids
    return found


def doubts(table: Table, reading: Reading, inputs: Collection[str]) -> tuple[str, ...]:
    """Notes on inputs whose names suggest that they are none."""
    notes = []
    for name in (x for x in inputs if x not in reading.declared):
        if reading.group is None and SUBJECT.fullmatch(name):
            notes.append(f"'{name}' is an input; dataset.group={name} would test on new ones.")
        if reading.split_column is None and name.lower() == "split":
            notes.append(f"'{name}' is an input; it would set the splits if it held train or test.")
    return tuple(f"{table.path}: {note}" for note in notes)


def _may_name_subjects(table: Table, name: str) -> bool:
    """False for row ids, free text and fractions, as in the `pipe_ID` of inner diameters."""
    cells = table.frame[name]
    if (cells.dtype != object and cells.is_unique) or tokens.is_prose(table, name):
        return False
    values = table.categories(name)[1]
    return 2 * sum(bool(FRACTION.fullmatch(value)) for value in values) <= len(values)


def _subject_ids(table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Ids [N], of which a row without a subject has its own, and a mask of the rows with one."""
    codes, values = table.categories(name)
    missing = np.array([value.lower() in columns.MISSING for value in values])[codes]
    return set_apart(codes, missing), ~missing


def _are_classes(ids: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the ids number the target's classes, as `species_id` does those of `species`."""
    if labels.dtype.kind == "f":
        return False
    pairs = np.unique(ids * (labels.max() + 1) + labels)
    return len(pairs) == len(np.unique(labels))


def _are_subjects(counts: np.ndarray) -> bool:
    """Whether many values each recur in a few rows, given the `counts` of the values."""
    if len(counts) < MANY_SUBJECTS:
        return False
    recur = (counts > 1).sum() >= MANY_SUBJECTS or counts.mean() >= 1 / columns.MAX_DISTINCT_SHARE
    return bool(recur and counts.mean() <= min(len(counts), MAX_ROWS_A_SUBJECT))
