"""A table's rows, sorted into sets, members and examples."""

from collections.abc import Iterator

import numpy as np

from shiftbench.core.errors import InputError, unknown
from shiftbench.core.set_kinds import CLEAN, VALIDATION, SetKind, bare_name
from shiftbench.datasets.readers.table import Table
from shiftbench.scoring.inputs.labels import Categories, number

SPLITS = {
    "test": SetKind.CLEAN,
    "ood": SetKind.OOD,
    **dict.fromkeys(("val", "valid", "validation"), SetKind.VALIDATION),
    **dict.fromkeys(("cal", "calib", "calibration"), SetKind.VALIDATION),
}
NOT_OURS = "If the column means something else, leave it out with --ignore."


def optional(table: Table, name: str | None) -> Categories:
    """The column, or else an empty one."""
    return table.categories(name) if name else (np.zeros(len(table.frame), np.intp), [""])


def are_people(member: Categories, example: Categories, labels: np.ndarray) -> bool:
    """Whether the ids of a `member_id` column are not those of an ensemble.

    An ensemble's members share their examples. Without example ids, people are many, with few rows
    each, and do not all have the same labels in the same order.
    """
    sizes = np.bincount(member[0])
    if any(example[1]):
        pairs = np.unique(example[0] * len(sizes) + member[0])
        return len(sizes) > 1 and len(pairs) == len(example[1])
    if len(sizes) <= sizes.max():
        return False
    if sizes.min() < sizes.max() or sizes.max() == 1:
        return True
    grid = labels[np.argsort(member[0], kind="stable")].reshape(len(sizes), -1)
    return bool((grid != grid[0]).any())


def rows_by_set(table: Table, roles: dict[str, str]) -> dict[tuple[str, int], np.ndarray]:
    """The rows of each set, by its shift and severity."""
    keys = [optional(table, roles.get(role)) for role in ("split", "shift", "severity")]
    parts: dict[tuple[str, int], list[np.ndarray]] = {}
    for rows in _groups(*(codes for codes, _ in keys)):
        split, shift, severity = (texts[codes[rows[0]]] for codes, texts in keys)
        try:
            key = _set_name(split if "split" in roles else "test", shift, severity)
        except InputError as error:
            raise table.error(rows[0], f"{error} {NOT_OURS}") from None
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


def member_grid(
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
            f"but {name(shortest)} has {len(shortest):,}. {NOT_OURS}",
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


def check_members_agree(table: Table, grid: np.ndarray, labels: np.ndarray) -> None:
    if (differing := np.argwhere(np.abs(labels[grid] - labels[grid[0]]) > 0)).size:
        member, example = differing[0]
        raise table.error(
            grid[member, example],
            f"the label differs from that of the same example in {table.place(grid[0, example])}. "
            f"Members must list the examples in one order, or have an example column. {NOT_OURS}",
        )
