"""From a table's rows to a data set of tables or of text: target, splits, then inputs."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from shiftbench.core.errors import InputError, check_choice, check_count
from shiftbench.datasets.dataset import Dataset, Split, Task
from shiftbench.datasets.readers.table import Table
from shiftbench.datasets.splitting import draw
from shiftbench.datasets.tabular import columns, tokens

MAX_VALUES = 2**28
MAX_UNASKED_CLASSES = 20
MAX_CLASSES = 1_000
LISTS = ("numeric", "categorical", "drop", "shift_values")
NO_CLASS = set(columns.MISSING) - {"-", "none"}
"""Targets that count as missing. `-` and `none` do not, since classes are often named so."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """The `dataset.*` settings that say how to read rows; docs/tables-and-text.md has each."""

    target: str | None = None
    task: str | None = None
    text: str | None = None
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    shift_column: str | None = None
    shift_values: tuple[str, ...] = ()
    vocabulary: int = 30_000
    length: int = 250
    split_seed: int = 0

    def __post_init__(self) -> None:
        # On the command line, a name such as 2019 is a number, and one name needs no brackets.
        for key in ("target", "text", "shift_column"):
            if (name := getattr(self, key)) is not None:
                object.__setattr__(self, key, str(name))
        for key in LISTS:
            given = getattr(self, key)
            names = given if isinstance(given, tuple) else (given,)
            object.__setattr__(self, key, tuple(dict.fromkeys(map(str, names))))
        if self.task is not None:
            check_choice("dataset.task", self.task, ("classification", "regression"))
        if (self.shift_column is None) != (not self.shift_values):
            raise InputError("dataset.shift_column and dataset.shift_values need each other.")
        if both := set(self.numeric) & set(self.categorical):
            raise InputError(f"'{min(both)}' cannot be both numeric and categorical.")
        check_count("dataset.vocabulary", self.vocabulary, max_value=1_000_000)
        check_count("dataset.length", self.length, max_value=10_000)
        check_count("dataset.split_seed", self.split_seed, min_value=0, max_value=2**32 - 1)


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """A table, with the source's own `target` and `text` columns, which settings may override.

    `sizes` counts the rows of each split, in order, where the source comes with splits.
    """

    table: Table
    target: str | None = None
    text: str | None = None
    sizes: Mapping[str, int] = dataclasses.field(default_factory=dict)


def assemble_rows(rows: Rows, reading: Reading, held_out: Sequence[str] = ()) -> Dataset:
    """Split and encode the rows. Test rows of the classes `held_out` become an OOD set."""
    table, target = rows.table, reading.target or rows.target
    if target is None:
        names = ", ".join(table.frame.columns[:50])
        raise InputError(f"Name the column to predict with dataset.target. {table.path}: {names}.")
    named = (reading.text, reading.shift_column, *reading.numeric, *reading.categorical)
    for name in (target, *filter(None, named), *reading.drop):
        check_choice(f"column of {table.path}", name, table.frame.columns)
    if target in (reading.text, reading.shift_column):
        raise InputError(f"'{target}' is the target, so it can be no text or shift column.")
    where = f"{table.path}: '{target}'"
    labels, classes = _target(table, target, reading.task)
    natural = _natural(table, reading)
    strata = labels if classes else np.zeros(len(labels), int)
    masks = _splits(rows, strata, natural, reading.split_seed, where) | natural

    ood = {}
    if classes:
        unwanted = np.isin(classes, held_out)[labels]
        ood = {"held_out": masks["test"] & unwanted} if held_out else {}
        masks = {name: mask & ~unwanted for name, mask in masks.items()}
        labels, classes = _trained_classes(table, target, labels, classes, masks)
    for name, mask in (masks | ood).items():
        if not mask.any():
            raise InputError(f"{table.path} has no rows left for '{name}'.")
    if np.ptp(labels[masks["train"]]) == 0:
        value = classes[0] if classes else f"{labels[masks['train']][0]:g}"
        raise InputError(
            f"{where} is '{value}' in all training rows; at least 2 values are needed."
        )

    encoded, notes = _inputs(rows, reading, target, masks["train"])
    if classes and reading.target:
        notes += (f"{where} has the classes {_some(classes)}.",)
    inputs = encoded.inputs
    splits = {name: Split(inputs[mask], labels[mask]) for name, mask in masks.items()}
    return Dataset(
        Task(inputs.shape[1:], classes, (), (), False, encoded.kind, encoded.categories),
        splits["train"],
        splits["validation"],
        splits["test"],
        ood={name: Split(inputs[mask]) for name, mask in ood.items()},
        natural={name: splits[name] for name in natural},
        notes=notes,
        without=lambda names: assemble_rows(rows, reading, (*held_out, *names)),
    )


def _target(table: Table, name: str, task: str | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """Class indices [N] with their names, or for regression float64 values [N] with none."""
    if task == "regression":
        values = columns.numbers(table, name)
        if (missing := np.isnan(values)).any():
            raise table.error(missing.argmax(), f"the target '{name}' is missing.")
        return values, ()
    labels, classes = table.categories(name)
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
    return labels, tuple(classes)


def _natural(table: Table, reading: Reading) -> dict[str, np.ndarray]:
    """A mask [N] for each value that is held out, under the name COLUMN=VALUE."""
    if (name := reading.shift_column) is None:
        return {}
    codes, values = table.categories(name)
    for value in reading.shift_values:
        if value not in values:
            raise InputError(f"{table.path}: '{name}' is never '{value}'. It has {_some(values)}.")
    return {f"{name}={value}": codes == values.index(value) for value in reading.shift_values}


def _some(values: Sequence[str]) -> str:
    more = f" and {len(values) - 20:,} more" if len(values) > 20 else ""
    return ", ".join(values[:20]) + more


def _splits(
    rows: Rows, strata: np.ndarray, natural: Mapping[str, np.ndarray], seed: int, where: str
) -> dict[str, np.ndarray]:
    usual = ~np.any([np.zeros(len(strata), bool), *natural.values()], axis=0)
    part_of = np.repeat(list(rows.sizes), list(rows.sizes.values())) if rows.sizes else "train"
    given = {name: usual & (part_of == name) for name in rows.sizes if name != "train"}
    left = usual & (part_of == "train")
    if not left.any():
        raise InputError(f"{rows.table.path} has no rows left to train on.")
    return draw(strata, left, given, seed, where) | given


def _trained_classes(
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


def _inputs(
    rows: Rows, reading: Reading, target: str, train: np.ndarray
) -> tuple[columns.Encoded, tuple[str, ...]]:
    """Encode the columns as a table, or one of them as text; also give notes for the user."""
    table, text = rows.table, reading.text or rows.text
    notes: tuple[str, ...] = ()
    if text is None:
        unused = (target, reading.shift_column, *reading.drop)
        names = [name for name in table.frame.columns if name not in unused]
        kept = (*reading.numeric, *reading.categorical)
        prose = [name for name in names if name not in kept and tokens.is_prose(table, name)]
        names = [name for name in names if name not in prose]
        encoded = columns.encode(table, names, train, reading.numeric, reading.categorical)
        reasons = encoded.dropped | {x: f"free text; dataset.text={x} reads it" for x in prose}
        listed = ", ".join(f"'{name}' ({reason})" for name, reason in reasons.items())
        if encoded.inputs.size:
            told = {"left out": listed, "read as categories": ", ".join(encoded.categorical)}
            return encoded, tuple(f"{table.path}, {x}: {told[x]}." for x in told if told[x])
        if len(prose) != 1:
            raise InputError(
                f"{table.path} has no column to learn from. Left out: {listed or 'none'}. "
                "dataset.numeric and dataset.categorical keep a column that is no identifier."
            )
        text, notes = prose[0], (f"{table.path}: learning from the text in '{prose[0]}' alone.",)
    return tokens.encode(table, text, train, reading.vocabulary, reading.length), notes
