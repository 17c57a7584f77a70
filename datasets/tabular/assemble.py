"""From a table's rows to a data set of tables or of text: target, splits, then inputs."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from shiftbench.core.errors import InputError, check_choice
from shiftbench.datasets import copies
from shiftbench.datasets.dataset import Dataset, Split, Task
from shiftbench.datasets.leaks import NONE, Ties
from shiftbench.datasets.readers.table import Table
from shiftbench.datasets.splitting import draw
from shiftbench.datasets.tabular import columns, sides, target, tokens
from shiftbench.datasets.tabular.reading import Reading, Rows


@dataclasses.dataclass(frozen=True, eq=False)
class Roles:
    """What each column is for. Networks learn from `text` if there is one, or else `inputs`."""

    target: str
    text: str | None
    inputs: Sequence[columns.Column]
    prose: Sequence[str]
    split: str | None
    subjects: Mapping[str, np.ndarray]


def assemble_rows(rows: Rows, reading: Reading, held_out: Sequence[str] = ()) -> Dataset:
    """Split and encode the rows. Test rows of the classes `held_out` become an OOD set."""
    table, predicted = rows.table, _target_name(rows, reading)
    where = f"{table.path}: '{predicted}'"
    labels, classes = target.read(table, predicted, reading.task)
    roles = _roles(rows, reading, predicted, labels)
    if rows.checked:
        target.refuse_copies(table, predicted, labels, roles.inputs)
    natural = sides.natural(table, reading)
    masks, split_notes = _splits(rows, reading, roles, labels, natural)
    masks |= natural

    ood = {}
    if classes:
        unwanted = np.isin(classes, held_out)[labels]
        ood = {"held_out": masks["test"] & unwanted} if held_out else {}
        masks = {name: mask & ~unwanted for name, mask in masks.items()}
        labels, classes = target.trained_classes(table, predicted, labels, classes, masks)
    for name, mask in (masks | ood).items():
        if not mask.any():
            raise InputError(f"{table.path} has no rows left for '{name}'.")
    if columns.is_constant(labels[masks["train"]]):
        value = classes[0] if classes else f"{labels[masks['train']][0]:g}"
        raise InputError(
            f"{where} is '{value}' in all training rows; at least 2 values are needed."
        )

    encoded, notes = _encoded(table, reading, roles, masks["train"])
    notes = (*table.notes, *notes, *split_notes)
    if classes and reading.target:
        notes += (f"{where} has the classes {columns.some(classes)}.",)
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


def _target_name(rows: Rows, reading: Reading) -> str:
    """The target's name, once all columns that the settings name have been found."""
    table, predicted = rows.table, reading.target or rows.target
    if predicted is None:
        names = ", ".join(table.frame.columns[:50])
        raise InputError(f"Name the column to predict with dataset.target. {table.path}: {names}.")
    optional = [name for name in (reading.split_column, reading.group) if name != NONE]
    special = [name for name in (reading.text, reading.shift_column, *optional) if name]
    for name in (predicted, *special, *reading.declared, *reading.drop):
        check_choice(f"column of {table.path}", name, table.frame.columns)
    if predicted in special:
        raise InputError(
            f"'{predicted}' is the target, so it can be no text, shift, split or group column."
        )
    return predicted


def _roles(rows: Rows, reading: Reading, predicted: str, labels: np.ndarray) -> Roles:
    table, text = rows.table, reading.text or rows.text
    names = [x for x in table.frame.columns if x not in (predicted, text, reading.shift_column)]
    split, subjects = None, {}
    if rows.checked:
        free = [name for name in names if name not in reading.declared]
        split = sides.split_column(rows, reading, [x for x in free if x not in reading.drop])
        subjects = sides.subjects(table, reading.group, free, labels)
    names = [] if text else [x for x in names if x not in (split, *subjects, *reading.drop)]
    prose = [x for x in names if x not in reading.declared and tokens.is_prose(table, x)]
    inputs = [
        columns.read(table, name, reading.numeric, reading.categorical)
        for name in names
        if name not in prose
    ]
    return Roles(predicted, text, inputs, prose, split, subjects)


def _splits(
    rows: Rows,
    reading: Reading,
    roles: Roles,
    labels: np.ndarray,
    natural: Mapping[str, np.ndarray],
) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    """A mask [N] for each of the three splits, and notes for the user."""
    path = rows.table.path
    usual = ~np.any([np.zeros(len(labels), bool), *natural.values()], axis=0)
    parts = {name: mask & usual for name, mask in sides.given_parts(rows, roles.split).items()}
    if not parts["train"].any():
        raise InputError(f"{path} has no rows left to train on.")
    notes: tuple[str, ...] = ()
    if roles.split:
        counts = ", ".join(f"{mask.sum():,} {name}" for name, mask in parts.items())
        notes += (
            f"{path}: '{roles.split}' gives the splits ({counts}); "
            f"dataset.split_column={NONE} has them drawn.",
        )
    groups = None
    if rows.checked and reading.group != NONE:
        ties = Ties(_copies(rows.table, roles, labels), roles.subjects)
        notes += ties.notes(parts, str(path))
        groups = ties.groups(parts["train"], str(path)) if len(parts) < 3 else None
    strata = np.zeros(len(labels), int) if labels.dtype.kind == "f" else labels
    where = f"{path}: '{roles.target}'"
    drawn = draw(strata, parts["train"], parts, reading.split_seed, where, groups)
    return parts | drawn, notes


def _copies(table: Table, roles: Roles, labels: np.ndarray) -> np.ndarray:
    """Ids [N] that rows share if a network would be given the same inputs."""
    every = np.ones(len(labels), bool)
    telling = [x.values for x in roles.inputs if not columns.reason_to_drop(x, every)]
    if not telling and (text := roles.text or next(iter(roles.prose), None)):
        return copies.of_texts(tokens.texts(table, text))
    return copies.of_rows(telling, labels)


def _encoded(
    table: Table, reading: Reading, roles: Roles, train: np.ndarray
) -> tuple[columns.Encoded, tuple[str, ...]]:
    """Encode the columns as a table, or one of them as text; also give notes for the user."""
    text, prose = roles.text, roles.prose
    notes: tuple[str, ...] = ()
    if text is None:
        encoded = columns.encode(roles.inputs, train)
        reasons = encoded.dropped | {x: f"free text; dataset.text={x} reads it" for x in prose}
        reasons |= dict.fromkeys(roles.subjects, "an identifier")
        listed = ", ".join(f"'{name}' ({reason})" for name, reason in reasons.items())
        if encoded.inputs.size:
            told = {"left out": listed, "read as categories": ", ".join(encoded.categorical)}
            notes = tuple(f"{table.path}, {x}: {told[x]}." for x in told if told[x])
            kept = [x.name for x in roles.inputs if x.name not in reasons]
            return encoded, notes + sides.doubts(table, reading, kept)
        if len(prose) != 1:
            raise InputError(
                f"{table.path} has no column to learn from. Left out: {listed or 'none'}. "
                "dataset.numeric and dataset.categorical keep a column that is no identifier."
            )
        text, notes = prose[0], (f"{table.path}: learning from the text in '{prose[0]}' alone.",)
    return tokens.encode(table, text, train, reading.vocabulary, reading.length), notes
