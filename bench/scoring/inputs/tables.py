"""Predictions from a table, with a row for each member and example of each set."""

import contextlib
import dataclasses

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.core.set_kinds import VALIDATION, SetKind
from shiftbench.datasets.readers.table import Table
from shiftbench.scoring.inputs import cells, classes, contradictions, table_sets
from shiftbench.scoring.inputs.labels import (
    IGNORED,
    class_indices,
    correctness,
    number,
    positions,
    top_label_classes,
    unshared,
    used,
)
from shiftbench.scoring.inputs.names import Names
from shiftbench.scoring.inputs.raw import RawPredictions, RawSet
from shiftbench.scoring.inputs.table_forms import Form, check_unseen_classes, find_form
from shiftbench.scoring.inputs.values import both_classes, fractions

GROUPING = ("split", "shift", "severity", "member", "example")


@dataclasses.dataclass(frozen=True)
class _Rows:
    """`values` [N, ...], `labels` [N] and `predicted` [N] of all of a table's rows."""

    values: np.ndarray
    labels: np.ndarray
    predicted: np.ndarray | None = None
    classes: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()


def from_table(table: Table, names: Names) -> RawPredictions:
    where, form = f"{table.path}: ", find_form(table, names)
    free = [x for x in names.kept(list(table.frame.columns), where) if x not in form.values]
    roles = {role: name for role in GROUPING for name in names.find(role, free, where)}
    table, ignored = _without_ignored(table, form, roles)
    rows_of = table_sets.rows_by_set(table, roles)
    labelled = np.ones(len(table.frame), bool)
    for (shift, _), rows in rows_of.items():
        labelled[rows] = SetKind.of(shift) is not SetKind.OOD
    if all(SetKind.of(shift) in (SetKind.OOD, SetKind.VALIDATION) for shift, _ in rows_of):
        raise InputError(f"{table.path} has no rows whose split is test.")
    reader = {"confidence": _top_label, "gaussian": _gaussian}.get(form.kind, _by_class)
    read = reader(table, form, names, labelled)
    notes = [*table.notes, *form.notes, *read.notes]
    member, example = (table_sets.optional(table, roles.get(x)) for x in ("member", "example"))
    may_be_people = roles.get("member", "").lower().endswith("id")
    if may_be_people and table_sets.are_people(member, example, read.labels):
        member = table_sets.optional(table, None)
        notes.append(f"{where}'{roles['member']}' is no ensemble: its ids share no examples.")

    def raw_set(shift: str, severity: int, rows: np.ndarray) -> RawSet:
        grid, examples = table_sets.member_grid(table, rows, member, example)
        if form.kind == "confidence" and len(grid) > 1:
            raise table.error(grid[1, 0], "members can be averaged only from logits or probs.")
        if labelled[rows[0]]:
            table_sets.check_members_agree(table, grid, read.labels)
        return RawSet(
            form.kind,
            read.values[grid[0] if form.kind == "confidence" else grid],
            read.labels[grid[0]] if labelled[rows[0]] else None,
            lambda member, example: table.locate(grid[member, example]),
            shift,
            severity,
            None if read.predicted is None else read.predicted[grid[0]],
            examples,
        )

    sets = {key: raw_set(*key, rows) for key, rows in rows_of.items()}
    validation = sets.pop((VALIDATION, 0), None)
    order = sorted(sets, key=lambda key: (SetKind.of(key[0]), key))
    return RawPredictions([sets[x] for x in order], validation, read.classes, tuple(notes), ignored)


def _without_ignored(table: Table, form: Form, roles: dict[str, str]) -> tuple[Table, int]:
    """Drop the rows whose label is -100, except in OOD sets, where labels are not read."""
    if form.kind == "gaussian" or IGNORED in (number(classes.class_name(x)) for x in form.values):
        return table, 0
    codes, texts = cells.labels(table, form.truth)
    ignored = np.array([number(text) == IGNORED for text in texts])[codes]
    if not ignored.any():
        return table, 0
    for (shift, _), rows in table_sets.rows_by_set(table, roles).items():
        ignored[rows] &= SetKind.of(shift) is not SetKind.OOD
    if ignored.all():
        raise InputError(f"{table.path}: every label is {IGNORED}, which marks a row to ignore.")
    return dataclasses.replace(table, frame=table.frame[~ignored]), int(ignored.sum())


def _gaussian(table: Table, form: Form, names: Names, labelled: np.ndarray) -> _Rows:
    values = np.zeros((len(table.frame), 2))
    values[:, : len(form.values)] = table.numbers(form.values)
    return _Rows(values, table.numbers([form.truth], missing=True)[:, 0])


def _top_label(table: Table, form: Form, names: Names, labelled: np.ndarray) -> _Rows:
    where, truth = f"{table.path}: ", cells.labels(table, form.truth)
    values, percent = cells.shares(table, form.values)
    if values.shape[1] > 1:
        raise InputError(f"{where}'{form.values[0]}' holds lists. Give --probs {form.values[0]}.")
    confidence = fractions(values, percent or names.percent, where)[0][:, 0]
    if form.pred is None:
        labels = correctness(truth, table.locate, labelled)
        return _Rows(confidence, labels, np.ones_like(labels))
    labels, predicted, named = top_label_classes(
        truth, cells.labels(table, form.pred), table.locate, labelled
    )
    known = confidence[labelled], labels[labelled], predicted[labelled]
    contradictions.check_confidence(*known, form.values[0], where)
    return _Rows(confidence, labels, predicted, named, unshared(*known[1:], named, where))


def _by_class(table: Table, form: Form, names: Names, labelled: np.ndarray) -> _Rows:
    where, columns = f"{table.path}: ", form.values
    notes: list[str] = []
    if form.kind == "probs":
        values, percent = cells.shares(table, columns)
        values, notes = fractions(values, percent or names.percent, where)
    else:
        values = cells.numbers(table, columns)
    truth, count = cells.labels(table, form.truth), values.shape[1]
    if names.classes:
        match = classes.match_given(names.classes, count, where)
    elif count > len(columns):
        match = classes.match_unnamed(count, used(truth, labelled), where)
    else:
        match = classes.match_columns(columns, used(truth, labelled), where)
    if count == 1:
        values = both_classes(values, form.kind, f"{where}'{columns[0]}'")
    labels = class_indices(truth, match.classes, table.locate, labelled)
    if form.pred:
        predicted = _predicted(table, form.pred, match, columns)
        if count == 1 and form.kind == "probs":
            contradictions.check_not_confidence(values[:, 1], predicted, columns[0], where)
        notes += contradictions.check_predicted(values, predicted, match, form.pred, where)
    if form.kind == "logits" and len(columns) > 1 and not (names.logits or names.classes):
        notes += check_unseen_classes(values[labelled], columns, labels[labelled], where)
    if match.how:
        contradictions.check_labels(values[labelled], labels[labelled], match, where)
    order = np.arange(len(match.classes))
    if all(number(name) is not None for name in match.classes):
        order = np.argsort([number(name) or 0 for name in match.classes], kind="stable")
        values, labels = values[:, order], np.argsort(order)[labels]
    named = tuple(match.classes[index] for index in order)
    return _Rows(values, labels, None, named, (*match.notes(where), *notes))


def _predicted(table: Table, name: str, match: classes.Match, columns: list[str]) -> np.ndarray:
    """The column's class indices, by label or by the name of a column; -1 where it holds none."""
    with contextlib.suppress(InputError):
        codes, texts = cells.labels(table, name)
        found = positions(texts, match.classes)
        if max(found) < 0 and len(columns) > 1:
            found = positions(texts, [classes.class_name(column) for column in columns])
        return np.array(found)[codes]
    return np.full(len(table.frame), -1)
