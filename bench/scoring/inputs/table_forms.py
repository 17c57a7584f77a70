"""Which of a table's columns hold the predictions, and in which form."""

import dataclasses
import re

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.datasets.readers.table import Table
from shiftbench.scoring.inputs import cells
from shiftbench.scoring.inputs.classes import class_name
from shiftbench.scoring.inputs.labels import number
from shiftbench.scoring.inputs.names import FORMS, PER_CLASS, Names, shown
from shiftbench.scoring.inputs.raw import Kind
from shiftbench.scoring.inputs.values import sums_to

SUMMARY = re.compile(
    r"(max|min|mean|avg|sum|std|var|norm|margin|gap|diff|entropy|top|second|true|gold|gt|target"
    r"|correct|label|pred|predicted|prediction|chosen)(?:[ _.-]?(?:class|label))?|top[ _.-]?\d",
    re.IGNORECASE,
)
"""What follows `prob_` or `logit_` in a column that sums up the others."""

MIN_TELLING_ROWS = 10
MAX_UNSEEN = 5
"""A class that the model expects in more rows than this, and that no row has, may be none."""


@dataclasses.dataclass(frozen=True)
class Form:
    """`values` are the columns of that `kind`. `truth` is the label, the target or `correct`."""

    kind: Kind
    values: list[str]
    truth: str
    pred: str | None = None
    notes: tuple[str, ...] = ()


def find_form(table: Table, names: Names) -> Form:
    """The form that the user named, or else the fullest one that the columns' names give."""
    where = f"{table.path}: "
    columns = names.kept(list(table.frame.columns), where)

    def one(role: str) -> str | None:
        return next(iter(names.find(role, columns, where)), None)

    def top_label() -> Form | None:
        if not (confidence := one("confidence")):
            return None
        if not names.correct and (label := one("label")) and (pred := one("pred")):
            return Form("confidence", [confidence], label, pred)
        return Form("confidence", [confidence], x) if (x := one("correct")) else None

    def gaussian() -> Form | None:
        mean, std, target = one("mean"), one("std"), one("target")
        if mean and target and (std or names.mean or one("member")):
            return Form("gaussian", [mean, std] if std else [mean], target)
        return None

    def by_class() -> Form | None:
        if not (label := one("label")):
            return None
        found, notes = _class_columns(table, names, columns, label)
        if len(found) > 1:
            if all(len(own) == 1 for own in found.values()) and top_label():
                return None
            raise InputError(
                f"{table.path} has both logit and prob columns; choose with --logits or --probs."
            )
        return next((Form(*x, label, one("pred"), notes) for x in found.items()), None)

    if names.probs or names.logits:
        form = by_class()
    elif names.confidence or names.correct:
        form = top_label()
    elif names.mean or names.std:
        form = gaussian()
    elif (form := by_class()) is None:
        form = top_label() or gaussian()
    elif len(form.values) == 1 and not cells.holds_lists(table, form.values[0]):
        is_binary = len(cells.labels(table, form.truth)[1]) <= 3  # With an empty or ignored one.
        form = top_label() or (None if is_binary else gaussian()) or form
    if form is None:
        raise InputError(
            f"{table.path} has no known set of columns, such as label with prob_CLASS for each "
            f"class; its columns are {shown([repr(x[:36]) for x in columns], 40)}. {FORMS}"
        )
    if form.kind != "gaussian" and not names.label:
        for rival in names.find("target", columns, where):
            _check_same_truth(table, form.truth, rival)
    if form.kind == "probs" and not (names.probs or form.values[1:] or form.pred):
        _check_lone_probability(table, form.values[0])
    return form


def _check_same_truth(table: Table, name: str, rival: str) -> None:
    """Some libraries call their prediction `label`."""
    both = cells.labels(table, name), cells.labels(table, rival)
    own, other = (np.array(texts)[codes] for codes, texts in both)
    if "label" in name.lower() and np.isin(own, other).all() and (own != other).any():
        raise InputError(f"{table.path}: '{name}' and '{rival}' differ. Choose one with --label.")


def _check_lone_probability(table: Table, name: str) -> None:
    """The confidence in one of two classes is never below one half."""
    if cells.holds_lists(table, name) or len(table.frame) < MIN_TELLING_ROWS:
        return
    values = cells.shares(table, [name])[0]
    if values.min() >= (0.5 if values.max() <= 1 else 50):
        raise InputError(
            f"{table.path}: '{name}' is never below one half. If it is the confidence in a "
            f"predicted class, give --pred and --confidence {name}; if one class's, --probs {name}."
        )


def check_unseen_classes(
    logits: np.ndarray, columns: list[str], labels: np.ndarray, where: str
) -> list[str]:
    """A named logit that is no row's label may be no class, and no sum to 1 can tell."""
    named = [index for index, x in enumerate(columns) if _may_be_summary(x)]
    unseen = sorted(set(named) - set(np.unique(labels).tolist()))
    if not unseen:
        return []
    with np.errstate(all="ignore"):
        probs = np.exp(logits - logits.max(axis=1, keepdims=True))
        expected = (probs[:, unseen] / probs.sum(axis=1, keepdims=True)).sum(axis=0)
    for index, rows in zip(unseen, expected, strict=True):
        name = columns[index]
        if (
            rows > MAX_UNSEEN
            or len(named) < len(columns) / 2
            or SUMMARY.fullmatch(class_name(name))
        ):
            raise InputError(
                f"{where}'{name}' matches no label. If it is no class, give --ignore {name}; "
                "if it is one, name all classes' columns, as with --logits 'logit*'."
            )
    listing = shown([columns[index] for index in unseen], 6)
    return [f"{where}read as classes that no row has: {listing}. --ignore leaves columns out."]


def _may_be_summary(column: str) -> bool:
    return not column[-1].isdigit() or bool(SUMMARY.fullmatch(class_name(column)))


def _class_columns(
    table: Table, names: Names, columns: list[str], label: str
) -> tuple[dict[Kind, list[str]], tuple[str, ...]]:
    """The columns of each kind that has any, and a note on those that are no classes."""
    where = f"{table.path}: "
    kinds: tuple[Kind, ...] = ("probs", "logits")
    if given := {x: names.find(x, columns, where) for x in kinds if names.given(x)}:
        return given, ()
    matches = [x for name in columns if name != label and (x := PER_CLASS.fullmatch(name))]
    found, summaries = {}, []
    for kind in kinds:
        own = [x[0] for x in matches if bool(x[1]) == (kind == "logits")]
        left_out = _summaries(table, kind, own, label)
        summaries += left_out
        own = [name for name in own if name not in left_out]
        if own := own if len(own) > 1 else names.find(kind, columns, where) + own:
            found[kind] = own
        if len(own) == 2 and not PER_CLASS.fullmatch(own[0]):
            raise InputError(f"{where}both '{own[0]}' and '{own[1]}' are {kind}; give --{kind}.")
    notes = (f"{where}not read as classes: {shown(summaries)}.",) if summaries else ()
    # A lone `logit` beside a column for each class is one more summary.
    full = {x: own for x, own in found.items() if PER_CLASS.fullmatch(own[0])}
    return (full if any(len(own) > 1 for own in full.values()) else found), notes


def _summaries(table: Table, kind: str, columns: list[str], label: str) -> list[str]:
    """The columns, such as `prob_max`, that are certain to be no classes."""
    suspects = [name for name in columns if SUMMARY.fullmatch(class_name(name))]
    if suspects:
        labels = {text.casefold() for text in cells.labels(table, label)[1]}
        suspects = [name for name in suspects if class_name(name).casefold() not in labels]
    if not suspects:
        return []
    if kind == "probs":
        values = cells.shares(table, columns)[0]
        complete = len(columns) > 1 and (sums_to(1, values) or sums_to(100, values))
        return [] if complete else suspects
    rest = [class_name(name) for name in columns if name not in suspects]
    return suspects if all(number(name) is not None for name in rest) else []
