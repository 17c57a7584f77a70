"""Labels, as they are written in a file, turned into class indices."""

import math
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from shiftbench.core.errors import InputError

Categories = tuple[np.ndarray, list[str]]
"""Codes [N], and the texts that they stand for."""

Locate = Callable[[int], str]
MAX_CLASSES = 2**31


def number(text: str) -> float | None:
    """The finite number that `text` spells, with a decimal point or comma."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in text else None


def class_indices(
    labels: Categories, classes: Sequence[str], locate: Locate, needed: np.ndarray
) -> np.ndarray:
    """Each label's position among `classes`, for the rows that are `needed`.

    A label names its class. Where classes are names and no label is one, labels are positions.
    """
    _, texts = labels
    identify = _identifier(classes)
    known = {identify(name): index for index, name in enumerate(classes)}
    indices = [known.get(identify(text), -1) for text in texts]
    if max(indices) < 0 and all(number(name) is None for name in classes):
        positions: dict[float | str, int] = {index: index for index in range(len(classes))}
        indices = [positions.get(_identity(text), -1) for text in texts]
    shown = ", ".join(classes if len(classes) <= 12 else [*classes[:10], "...", classes[-1]])
    return _looked_up(
        indices, labels, locate, needed, f"is not among the columns' classes: {shown}"
    )


def top_label_classes(
    true: Categories, predicted: Categories, locate: Locate, needed: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...] | None]:
    """True and predicted class indices, and the classes' names unless they are numbers."""
    identify = _identifier(predicted[1])
    spelt = [{identify(text): text for text in texts if text} for _, texts in (true, predicted)]
    named = [_mostly_names(column) for column in (true, predicted)]
    if named[0] != named[1] and all(spelt) and not spelt[0].keys() & spelt[1].keys():
        raise InputError(
            f"{locate(0)}: one of true_label and pred_label holds names and the other numbers."
        )
    names = spelt[1] | spelt[0]
    positions = {identity: position for position, identity in enumerate(names)}

    def indices(name: str, column: Categories, rows: np.ndarray | bool) -> np.ndarray:
        found = [
            positions.get(identify(text), -1) if any(named) else _whole(text) for text in column[1]
        ]
        return _looked_up(found, column, locate, rows, "is not a whole number of at least 0", name)

    classes = tuple(names.values()) if any(named) else None
    return indices("true_label", true, needed), indices("pred_label", predicted, True), classes


def _mostly_names(column: Categories) -> bool:
    """Whether names outnumber numbers, so that a stray `NA` among numbers is not a class."""
    codes, texts = column
    votes = np.array([1 if isinstance(_identity(text), str) else -1 for text in texts])
    filled = np.array([text != "" for text in texts])
    return votes[codes].sum(where=filled[codes]) > 0


def _identifier(classes: Sequence[str]) -> Callable[[str], float | str]:
    """Match labels by `_identity`, unless that would merge two classes, such as `a` and `A`."""
    return _identity if len(set(map(_identity, classes))) == len(classes) else str


def _identity(text: str) -> float | str:
    """Normalise a label's spelling, so that 1, 01, 1.0 and TRUE are one class."""
    folded = unicodedata.normalize("NFKC", text).strip().casefold()
    value = {"false": 0.0, "true": 1.0}.get(folded, number(folded))
    return folded if value is None else value


def _whole(text: str) -> int:
    value = _identity(text)
    whole = isinstance(value, float) and value.is_integer() and 0 <= value < MAX_CLASSES
    return int(value) if whole else -1


def _looked_up(
    indices: list[int],
    column: Categories,
    locate: Locate,
    needed: np.ndarray | bool,
    fault: str,
    name: str = "the label",
) -> np.ndarray:
    codes, texts = column
    found = np.array(indices, np.intp)[codes]
    if (rows := np.flatnonzero((found < 0) & needed)).size:
        text = texts[codes[rows[0]]]
        cause = f"'{text}' {fault}" if text else "is missing"
        raise InputError(f"{locate(int(rows[0]))}: {name} {cause} ({len(rows):,} in all).")
    return found
