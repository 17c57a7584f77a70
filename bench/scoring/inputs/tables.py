"""Predictions from a table, with a row for each member and example of each set."""

import re
from collections.abc import Iterator
from typing import Literal

import numpy as np

from shiftbench.core.errors import InputError, unknown
from shiftbench.core.set_kinds import CLEAN, VALIDATION, SetKind, bare_name
from shiftbench.datasets.readers.table import Table
from shiftbench.scoring.inputs.labels import Categories, class_indices, number, top_label_classes
from shiftbench.scoring.inputs.raw import RawPredictions, RawSet

GAUSSIAN = ("target", "mean", "std")
ROLES = {
    "label": r"labels?|true[ _.-]?labels?",
    "pred_label": r"pred(?:icted)?[ _.-]?labels?",
    "confidence": r"confidences?",
    **{role: f"{role}s?" for role in ("split", "shift")},
    **{role: f"{role}(?:s|[ _.-]?id)?" for role in ("member", "example")},
    "severity": r"severity",
    **{role: f"{role}s?" for role in GAUSSIAN},
}
PER_CLASS = re.compile(r"(?:(logits?)|prob(?:s|a|ability)?)(?:[ _.-]|(?=\d))(.+)", re.IGNORECASE)
COLUMNS = re.compile("|".join([*ROLES.values(), PER_CLASS.pattern]), re.IGNORECASE)
SPLITS = {
    "test": SetKind.CLEAN,
    "ood": SetKind.OOD,
    **dict.fromkeys(("val", "valid", "validation"), SetKind.VALIDATION),
    **dict.fromkeys(("cal", "calib", "calibration"), SetKind.VALIDATION),
}


def from_table(table: Table) -> RawPredictions:
    roles = _roles(table)
    kind, columns = _value_columns(table, roles)
    column = {
        role: table.categories(roles[role])
        if role in roles
        else (np.zeros(len(table.frame), np.intp), [""])
        for role in ROLES.keys() - {"confidence", *GAUSSIAN}
    }
    rows_of = _sets(table, column, has_split="split" in roles)
    labelled = np.ones(len(table.frame), bool)
    for (shift, _), rows in rows_of.items():
        labelled[rows] = SetKind.of(shift) is not SetKind.OOD
    values = table.numbers(list(columns.values()))
    if kind == "confidence":
        labels, predicted, classes = top_label_classes(
            column["label"], column["pred_label"], table.locate, labelled
        )
    elif kind == "gaussian":
        predicted, classes = None, None
        labels = table.numbers([roles["target"]], missing=True)[:, 0]
    else:
        predicted, classes = None, tuple(columns)
        labels = class_indices(column["label"], classes, table.locate, labelled)
        _check_stray_columns(table, columns, labels[labelled])

    def raw_set(shift: str, severity: int, rows: np.ndarray) -> RawSet:
        grid, examples = _grid(table, rows, column["member"], column["example"])
        if kind == "confidence" and len(grid) > 1:
            raise table.error(grid[1, 0], "members can be averaged only from logits or probs.")
        if labelled[rows[0]]:
            _check_members_agree(table, grid, labels)
        return RawSet(
            kind,
            values[grid[0], 0] if kind == "confidence" else values[grid],
            labels[grid[0]] if labelled[rows[0]] else None,
            lambda member, example: table.locate(grid[member, example]),
            shift,
            severity,
            None if predicted is None else predicted[grid[0]],
            examples,
        )

    sets = {key: raw_set(*key, rows) for key, rows in rows_of.items()}
    validation = sets.pop((VALIDATION, 0), None)
    if all(each.labels is None for each in sets.values()):
        raise InputError(f"{table.path} has no rows whose split is test.")
    order = sorted(sets, key=lambda key: (SetKind.of(key[0]), key))
    return RawPredictions([sets[key] for key in order], validation, classes)


def _roles(table: Table) -> dict[str, str]:
    """The column that plays each role."""
    roles: dict[str, str] = {}
    for role, pattern in ROLES.items():
        for name in filter(re.compile(pattern, re.IGNORECASE).fullmatch, table.frame.columns):
            if roles.setdefault(role, name) != name:
                raise InputError(
                    f"{table.path}: both '{roles[role]}' and '{name}' give the {role}."
                )
    return roles


def _value_columns(
    table: Table, roles: dict[str, str]
) -> tuple[Literal["logits", "probs", "confidence", "gaussian"], dict[str, str]]:
    """The kind of values, and their columns by class: in the file's order, or by number."""
    names = list(table.frame.columns)
    matches = [match for name in names if (match := PER_CLASS.fullmatch(name))]
    if len(matches) < 2 and roles.keys() >= {"label", "pred_label", "confidence"}:
        return "confidence", {"": roles["confidence"]}
    if len(matches) < 2 and roles.keys() >= set(GAUSSIAN):
        return "gaussian", {role: roles[role] for role in ("mean", "std")}
    if len(matches) < 2 or "label" not in roles:
        shown = ", ".join(repr(name[:40]) for name in names[:12])
        if len(names) > 12:
            shown += ", ..."
        raise InputError(
            f"{table.path} needs a header with label and a logit_CLASS or prob_CLASS column for "
            f"each of two or more classes, or with true_label, pred_label and confidence, or with "
            f"target, mean and std; its columns are {shown}."
        )
    if len({bool(match[1]) for match in matches}) > 1:
        raise InputError(f"{table.path} has both logit and prob columns; keep one kind.")
    columns: dict[str, str] = {}
    for match in matches:
        if (first := columns.setdefault(match[2], match[0])) != match[0]:
            raise InputError(f"{table.path}: '{first}' and '{match[0]}' are the same class.")
    if all(number(name) is not None for name in columns):
        columns = {name: columns[name] for name in sorted(columns, key=lambda x: number(x) or 0)}
    return "logits" if matches[0][1] else "probs", columns


def _check_stray_columns(table: Table, columns: dict[str, str], labels: np.ndarray) -> None:
    """Among numbered classes, a column such as `logit_max` is a class only if a label says so."""
    named = {index: name for index, name in enumerate(columns) if number(name) is None}
    if len(named) < len(columns) / 2 and (stray := named.keys() - set(labels.tolist())):
        raise InputError(
            f"{table.path}: '{columns[named[min(stray)]]}' stands among numbered classes and "
            "matches no label. Rename it if it is not a class."
        )


def _sets(
    table: Table, column: dict[str, Categories], *, has_split: bool
) -> dict[tuple[str, int], np.ndarray]:
    """The rows of each set, by its shift and severity."""
    keys = [column[role] for role in ("split", "shift", "severity")]
    parts: dict[tuple[str, int], list[np.ndarray]] = {}
    for rows in _groups(*(codes for codes, _ in keys)):
        split, shift, severity = (texts[codes[rows[0]]] for codes, texts in keys)
        try:
            key = _set_name(split if has_split else "test", shift, severity)
        except InputError as error:
            raise table.error(rows[0], str(error)) from None
        parts.setdefault(key, []).append(rows)
    return {key: np.sort(np.concatenate(rows)) for key, rows in parts.items()}


def _groups(*codes: np.ndarray) -> Iterator[np.ndarray]:
    """The positions, in ascending order, of each combination of codes."""
    order = np.lexsort(codes[::-1])
    changes = np.diff(np.stack(codes)[:, order]).any(axis=0)
    yield from np.split(order, np.flatnonzero(changes) + 1)


def _set_name(split: str, shift: str, severity: str) -> tuple[str, int]:
    """The stored shift and severity of the set that a row's three cells name."""
    if split.lower() not in SPLITS:
        raise unknown("split", split, SPLITS)
    kind, shift = SPLITS[split.lower()], shift.lower()
    clean = shift in ("", CLEAN, "none", "na")
    default = 0.0 if clean else 1.0
    level = default if severity.lower() in ("", "na") else number(severity)
    if level is None or level < 0 or not level.is_integer():
        raise InputError(f"severity must be a whole number of at least 0; got '{severity}'.")
    if kind is SetKind.VALIDATION:
        if not clean or level:
            raise InputError("validation rows cannot have a shift or a severity.")
        return VALIDATION, 0
    if kind is SetKind.OOD or shift == "ood" or SetKind.of(shift) is SetKind.OOD:
        name = "given" if clean or shift == "ood" else bare_name(shift)
        return SetKind.OOD.stored_name(name), int(level) if severity else 0
    if shift == VALIDATION:
        raise InputError("'validation' belongs in the split column; it is not a shift.")
    if clean and shift and level:
        raise InputError(f"the shift '{shift}' cannot have severity {severity}.")
    if clean:
        shift = "shifted" if level else CLEAN
    return shift, int(level)


def _grid(
    table: Table, rows: np.ndarray, member: Categories, example: Categories
) -> tuple[np.ndarray, np.ndarray | None]:
    """One set's rows as [S, N], and its example ids [N] if it has any."""
    _is_filled(table, rows, "member", member)
    has_ids = _is_filled(table, rows, "example", example)
    members = [rows[positions] for positions in _groups(member[0][rows])]
    codes, ids = example

    def name(own: np.ndarray) -> str:
        return f"member {member[1][member[0][own[0]]]}"

    if has_ids:
        members = [own[np.argsort(codes[own], kind="stable")] for own in members]
        every = np.unique(codes[rows])
        for own in members:
            if (repeats := np.flatnonzero(np.diff(codes[own]) == 0)).size:
                first, second = own[repeats[0] : repeats[0] + 2]
                raise table.error(
                    second,
                    f"example {ids[codes[first]]} repeats {table.place(first)}, "
                    "with the same member, split, shift and severity.",
                )
        for own in members:
            if len(own) < len(every):
                row = rows[np.isin(codes[rows], codes[own], invert=True)][0]
                raise table.error(row, f"{name(own)} has no row for example {ids[codes[row]]}.")
    shortest, longest = min(members, key=len), max(members, key=len)
    if len(shortest) < len(longest):
        raise table.error(
            longest[len(shortest)],
            f"{name(longest)} has {len(longest):,} rows in this set, "
            f"but {name(shortest)} has {len(shortest):,}.",
        )
    examples = np.array([ids[code] for code in codes[members[0]].tolist()]) if has_ids else None
    return np.stack(members), examples


def _is_filled(table: Table, rows: np.ndarray, role: str, column: Categories) -> bool:
    """Whether a set uses the column, which it must do in all of its rows or in none."""
    codes, texts = column
    empty = codes[rows] == (texts.index("") if "" in texts else -1)
    if empty.any() and not empty.all():
        raise table.error(rows[empty.argmax()], f"the {role} is missing.")
    return not empty.any()


def _check_members_agree(table: Table, grid: np.ndarray, labels: np.ndarray) -> None:
    if (differing := np.argwhere(np.abs(labels[grid] - labels[grid[0]]) > 0)).size:
        member, example = differing[0]
        raise table.error(
            grid[member, example],
            f"the label differs from that of the same example in {table.place(grid[0, example])}. "
            "Members must list the examples in one order, or have an example column.",
        )
