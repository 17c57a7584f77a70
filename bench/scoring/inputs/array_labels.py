"""Labels that come as arrays, turned into the indices of columns."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.scoring.inputs import classes, contradictions
from shiftbench.scoring.inputs.labels import IGNORED, categories, class_indices, positions
from shiftbench.scoring.inputs.names import Names, listed
from shiftbench.scoring.inputs.raw import RawSet


def indexed(
    given: Mapping[str, RawSet], found: Mapping[str, np.ndarray], names: Names, where: str
) -> tuple[list[RawSet], tuple[str, ...] | None, list[str]]:
    """The sets, `given` by prefix, with indices as labels; the classes' names; and notes."""
    labels = [x.labels[~_is_ignored(x.labels)] for x in given.values() if x.labels is not None]
    match = _match(labels, given[""], found, names, where)
    sets = [_indexed(raw, match, f"{where}{prefix}labels") for prefix, raw in given.items()]
    notes = _check_predicted(given[""], found.get("pred_label"), match, where)
    if match is None:
        return sets, None, notes
    assert sets[0].labels is not None
    contradictions.check_labels(sets[0].values[0], sets[0].labels, match, where)
    return sets, match.classes, [*match.notes(where), *notes]


def scored_rows(labels: np.ndarray, where: str) -> np.ndarray:
    if not (rows := np.flatnonzero(~_is_ignored(labels))).size:
        raise InputError(f"{where}every label is {IGNORED}, which marks a row to ignore.")
    return rows


def _is_ignored(labels: np.ndarray) -> np.ndarray:
    return labels == (IGNORED if labels.dtype.kind in "if" else str(IGNORED))


def _match(
    labels: list[np.ndarray],
    test: RawSet,
    found: Mapping[str, np.ndarray],
    names: Names,
    where: str,
) -> classes.Match | None:
    """The labels of the columns; None where the labels are the columns' indices."""
    count, numeric = test.values.shape[2], labels[0].dtype.kind not in "OSU"
    if names.classes:
        return classes.match_given(names.classes, count, where)
    own, one_column = found.get("classes"), found[test.kind].size < test.values.size
    is_plain = numeric and (not one_column or all(np.isin(x, (0, 1)).all() for x in labels))
    if own is None and is_plain and "columns" not in found:
        return None
    texts = list(dict.fromkeys(text for x in labels for text in categories(x)[1]))
    if own is not None and own.shape == (count,):
        named = listed(own.astype(str))
        if not numeric or min(positions(texts, named), default=0) >= 0:
            return classes.match_given(named, count, where)
    if "columns" in found:
        return classes.match_columns(found["columns"].tolist(), texts, where)
    if one_column:
        return classes.match_binary(test.kind, texts, where)
    return None if numeric else classes.match_unnamed(count, texts, where)


def _indexed(raw: RawSet, match: classes.Match | None, name: str) -> RawSet:
    if (given := raw.labels) is None:
        return raw
    labels, values, locate_values = given, raw.values, raw.locate
    if _is_ignored(given).any():
        kept = scored_rows(given, f"{name}: ")
        labels, values = given[kept], values[:, kept]
        raw = dataclasses.replace(raw, locate=lambda member, row: locate_values(member, kept[row]))

    def locate(row: int) -> str:
        return f"{name}, row {scored_rows(given, name)[row]} (counting from 0)"

    if match:
        labels = class_indices(categories(labels), match.classes, locate)
    else:
        labels = _indices(labels, values.shape[2], locate)
    return dataclasses.replace(raw, values=values, labels=labels)


def _check_predicted(
    raw: RawSet, column: np.ndarray | None, match: classes.Match | None, where: str
) -> list[str]:
    members, rows, count = raw.values.shape
    if members > 1 or column is None or column.shape != (rows,):
        return []
    match = match or classes.Match(tuple(map(str, range(count))))
    codes, texts = categories(column)
    predicted, values = np.array(positions(texts, match.classes))[codes], raw.values[0]
    if raw.kind == "probs" and count == 2:
        contradictions.check_not_confidence(values[:, 1], predicted, "probs", where)
    return contradictions.check_predicted(values, predicted, match, "pred_label", where)


def _indices(labels: np.ndarray, count: int, locate: Callable[[int], str]) -> np.ndarray:
    if labels.dtype.kind in "biu" and labels.min() >= 0 and labels.max() < count:
        return labels.astype(np.intp, copy=False)
    numeric = np.can_cast(labels.dtype, np.float64)
    valid = np.isin(labels, np.arange(count)) if numeric else np.zeros(len(labels), bool)
    if valid.all():
        return labels.astype(np.intp)
    row = int(valid.argmin())
    from_one = numeric and labels.min() == 1 and labels.max() == count
    raise InputError(
        f"{locate(row)}: the label {labels.item(row)!r} is not a whole number from 0 to "
        f"{count - 1} ({(~valid).sum():,} in all)."
        + (" If labels count from 1, subtract 1, or list them with --classes." if from_one else "")
    )
