"""Labels, as they are written in a file, turned into class indices."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.scoring.inputs.names import shown

Categories = tuple[np.ndarray, list[str]]
"""Codes [N], and the texts that they stand for."""

Locate = Callable[[int], str]
MAX_CLASSES = 2**31
IGNORED = -100
"""The label by which PyTorch and Hugging Face mark rows that are not to be scored."""


def number(text: str) -> float | None:
    """The finite number that `text` spells, with a decimal point or comma."""
    try:
        value = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in text else None


def identity(text: str) -> float | str:
    """Normalise a label's spelling, so that 1, 01, 1.0 and TRUE are one class."""
    folded = unicodedata.normalize("NFKC", text).strip().casefold()
    value = {"false": 0.0, "true": 1.0}.get(folded, number(folded))
    return folded if value is None else value


def positions(texts: Sequence[str], classes: Sequence[str]) -> list[int]:
    """Each label's position among `classes`, or -1."""
    identify = _identifier(classes, texts)
    known = {identify(name): index for index, name in enumerate(classes)}
    return [known.get(identify(text), -1) for text in texts]


def used(column: Categories, rows: np.ndarray | slice = slice(None)) -> list[str]:
    """The labels that occur in `rows`."""
    codes, texts = column
    return [texts[code] for code in np.flatnonzero(np.bincount(codes[rows])) if texts[code]]


def categories(column: np.ndarray) -> Categories:
    values, codes = np.unique(
        column.astype(str) if column.dtype.kind in "OS" else column, return_inverse=True
    )
    return codes, [str(value) for value in values.tolist()]


def from_one_hot(labels: np.ndarray, locate: Locate) -> np.ndarray:
    """[N, K] as indices [N]."""
    valid = ((labels == 1).sum(axis=1) == 1) & ((labels == 0).sum(axis=1) == labels.shape[1] - 1)
    if not valid.all():
        raise InputError(
            f"{locate(int(valid.argmin()))}: a label of several values must be one-hot. "
            "Soft labels, and several labels for a row, cannot be scored."
        )
    return labels.argmax(axis=1)


def class_indices(
    labels: Categories, classes: Sequence[str], locate: Locate, needed: np.ndarray | bool = True
) -> np.ndarray:
    """Each label's position among `classes`, for the rows that are `needed`."""
    fault = f"is not among the columns' classes: {shown(classes)}"
    advice = " If the columns stand for other labels, list those in order with --classes."
    return _looked_up(positions(labels[1], classes), labels, locate, needed, fault, advice=advice)


def correctness(column: Categories, locate: Locate, needed: np.ndarray | bool = True) -> np.ndarray:
    """1 where a prediction is marked as correct, and otherwise 0."""
    marks: dict[float | str, int] = {0.0: 0, "no": 0, 1.0: 1, "yes": 1}
    found = [marks.get(identity(text), -1) for text in column[1]]
    return _looked_up(found, column, locate, needed, "is not 0, 1, true or false", "correct")


def top_label_classes(
    true: Categories, predicted: Categories, locate: Locate, needed: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...] | None]:
    """True and predicted class indices, and the classes' names unless they are indices already."""
    texts = used(true), used(predicted)
    identify = _identifier(texts[1], texts[0])
    spelt = [{identify(text): text for text in each} for each in texts]
    named = [_mostly_names(column) for column in (true, predicted)]
    too_few = not any(named) and min(map(len, spelt)) < 2
    if all(spelt) and not spelt[0].keys() & spelt[1].keys() and not too_few:
        mixed = " One holds names and the other numbers." if named[0] != named[1] else ""
        raise InputError(
            f"{locate(0)}: true_label ({shown(texts[0], 5)}) and pred_label ({shown(texts[1], 5)}) "
            f"share no class.{mixed} Spell them alike, or choose others with --label and --pred."
        )
    _check_slips(spelt[0], spelt[1], locate)
    are_codes = identify is not identity or any(_whole(x) < 0 and number(x) for x in texts[1])
    by_name = any(named) or are_codes
    names = spelt[1] | spelt[0]
    known = {key: position for position, key in enumerate(names)}

    def indices(name: str, column: Categories, rows: np.ndarray | bool) -> np.ndarray:
        found = [known.get(identify(x), -1) if by_name else _whole(x) for x in column[1]]
        return _looked_up(found, column, locate, rows, "is not a whole number of at least 0", name)

    classes = tuple(names.values()) if by_name else None
    return indices("true_label", true, needed), indices("pred_label", predicted, True), classes


def unshared(
    labels: np.ndarray, predicted: np.ndarray, classes: Sequence[str] | None, where: str
) -> tuple[str, ...]:
    """A note on the names that only one of the two columns has, as a misspelt one would be."""
    alone = [classes[index] for index in np.setxor1d(labels, predicted)] if classes else []
    note = f"{where}only true or only predicted, and so never right: {shown(alone, 6)}."
    return (note,) if alone else ()


def _check_slips(
    true: dict[float | str, str], predicted: dict[float | str, str], locate: Locate
) -> None:
    """Refuse a true label with a full stop too many, or a prediction in a spelling of its own."""

    def bare(text: str) -> str:
        return unicodedata.normalize("NFKC", text).casefold().rstrip(".")

    for own, other in ((predicted, true), (true, predicted)):
        known = {bare(text): text for text in other.values()}
        for text in (text for key, text in own.items() if key not in other):
            if bare(text) in known and (own is predicted or text.endswith(".")):
                raise InputError(
                    f"{locate(0)} and on: '{text}' and '{known[bare(text)]}' may be one class or "
                    "two. Spell them alike, or say which rows are right with --correct."
                )


def _mostly_names(column: Categories) -> bool:
    """Whether names outnumber numbers, so that a stray `NA` among numbers is not a class."""
    codes, texts = column
    votes = np.array([1 if isinstance(identity(text), str) else -1 for text in texts])
    filled = np.array([text != "" for text in texts])
    return votes[codes].sum(where=filled[codes]) > 0


def _identifier(classes: Sequence[str], labels: Sequence[str]) -> Callable[[str], float | str]:
    """Match by `identity`, unless that merges two classes (`a`, `A`) or two codes (`007`, `7`)."""
    codes = [x for x in labels if re.fullmatch(r"[\d.,]+", x)]
    merges = any(len(set(map(identity, x))) < len(set(map(_spelling, x))) for x in (classes, codes))
    return _spelling if merges else identity


def _spelling(text: str) -> str:
    return re.sub(r"^([-+]?\d+)[.,]0*$", r"\1", unicodedata.normalize("NFC", text))


def _whole(text: str) -> int:
    value = identity(text)
    whole = isinstance(value, float) and value.is_integer() and 0 <= value < MAX_CLASSES
    return int(value) if whole else -1


def _looked_up(
    indices: list[int],
    column: Categories,
    locate: Locate,
    needed: np.ndarray | bool,
    fault: str,
    name: str = "the label",
    *,
    advice: str = "",
) -> np.ndarray:
    codes, texts = column
    found = np.array(indices, np.intp)[codes]
    if (rows := np.flatnonzero((found < 0) & needed)).size:
        text = texts[codes[rows[0]]]
        cause, advice = (f"'{text}' {fault}", advice) if text else ("is missing", "")
        raise InputError(
            f"{locate(int(rows[0]))}: {name} {cause} ({len(rows):,} such rows).{advice}"
        )
    return found
