"""Predictions from named arrays: the arguments of `score`, or the content of an .npz file."""

import difflib
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from shiftbench.core.errors import InputError, unknown
from shiftbench.datasets.readers.files import check_size
from shiftbench.scoring.inputs.labels import top_label_classes
from shiftbench.scoring.inputs.raw import MAX_VALUES, RawPredictions, RawSet

KINDS: tuple[Literal["logits", "probs"], ...] = ("logits", "probs")
SHIFTS = {"": "clean", "val_": "validation", "ood_": "ood/given"}
FULL = tuple(prefix + name for prefix in SHIFTS for name in ("labels", *KINDS))
TOP_LABEL = ("true_label", "pred_label", "confidence")
KEYS = FULL + TOP_LABEL
NAMES_A_SET = re.compile(
    r"(?=.*(logit|prob|label))(.*_)?(val(id(ation)?)?|cal(ib(ration)?)?|ood)(_|$)"
)


def from_arrays(arrays: Mapping[str, ArrayLike | None], *, source: str = "") -> RawPredictions:
    """Check the structure of `arrays`, without copying or scanning those of floats.

    A key whose value is None counts as absent. `source` names the file that they come from, which
    may hold unrelated arrays too.
    """
    found = {
        key: as_array(value, f"{prefix_of(source)}{key}")
        for key, name in _keys(arrays, source).items()
        if key != "ood_labels" and (value := arrays[name]) is not None
    }
    if "confidence" in found and not found.keys() & KINDS:
        return _top_label(found, source)
    if not source and (mixed := found.keys() & TOP_LABEL):
        raise InputError(
            f"Give labels with logits or probs, or all of {', '.join(TOP_LABEL)}; "
            f"got {min(mixed)} among {', '.join(found)}."
        )
    if not found.keys() & KINDS:
        holds = f"{source} holds {', '.join(arrays)}. " if source else ""
        raise InputError(
            f"{holds}Give labels and either logits or probs, or else {', '.join(TOP_LABEL)}. "
            "For regression, give targets, mean and std."
        )
    clean = _set(found, "", source, None, labelled=True)
    others = {
        prefix: _set(found, prefix, source, clean.values.shape[2], labelled=prefix == "val_")
        for prefix in ("val_", "ood_")
        if any(key.startswith(prefix) for key in found)
    }
    validation = others.pop("val_", None)
    return RawPredictions([clean, *others.values()], validation)


def unlabelled(*, logits: ArrayLike | None, probs: ArrayLike | None) -> RawSet:
    """Predictions that are only to be calibrated."""
    pairs = zip(KINDS, (logits, probs), strict=True)
    found = {str(kind): as_array(value, kind) for kind, value in pairs if value is not None}
    if not found:
        raise InputError("Give either logits or probs.")
    return _set(found, "", "", None, labelled=False)


def prefix_of(source: str) -> str:
    return f"{source}: " if source else ""


def _keys(arrays: Mapping[str, object], source: str) -> dict[str, str]:
    """The valid keys that are present, each with its spelling in `arrays`."""
    keys: dict[str, str] = {}
    for name in arrays:
        if name.lower() in KEYS and keys.setdefault(name.lower(), name) != name:
            raise InputError(f"{prefix_of(source)}{name.lower()} is given twice.")
    for name in arrays:
        key = name.lower()
        if key not in keys and (
            not source
            or NAMES_A_SET.match(key)
            or difflib.get_close_matches(key, set(FULL) - {*keys, "ood_labels"}, cutoff=0.85)
        ):
            raise InputError(f"{prefix_of(source)}{unknown('key', name, KEYS)}")
    return keys


def as_array(value: Any, what: str) -> np.ndarray:
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        value = [as_array(part, what) for part in value]
    elif hasattr(value, "detach"):
        value = _from_torch(value.detach().cpu())
    try:
        array = np.asarray(value)
        if array.dtype == object:
            array = np.array(array.tolist())
    except ValueError:
        raise InputError(f"{what} is ragged: its rows or members differ in length.") from None
    check_size(what, array.shape, MAX_VALUES)
    return array


def _from_torch(tensor: Any) -> np.ndarray:
    if str(tensor.dtype) != "torch.bfloat16":
        return tensor.numpy()
    from ml_dtypes import bfloat16

    return tensor.view(sys.modules["torch"].int16).numpy().view(bfloat16)


def floats(values: np.ndarray, what: str) -> np.ndarray:
    if values.dtype.kind in "biu":
        return values.astype(np.float64)
    if values.dtype.kind != "f" and values.dtype.name != "bfloat16":
        hint = " An .npz cannot hold bfloat16: save it as float32." * (values.dtype == "V2")
        raise InputError(
            f"{what} must hold real numbers, such as float32; got {values.dtype}.{hint}"
        )
    return values


def locator(source: str, key: str, members: int = 1) -> Callable[[int, int], str]:
    def locate(member: int, example: int) -> str:
        which = f"member {member}, " if members > 1 else ""
        return f"{prefix_of(source)}{key}, {which}row {example} (counting from 0)"

    return locate


def _set(
    found: dict[str, np.ndarray], prefix: str, source: str, classes: int | None, *, labelled: bool
) -> RawSet:
    within = prefix_of(source)
    kinds = [kind for kind in KINDS if prefix + kind in found]
    if len(kinds) != 1:
        both = ", not both" if kinds else f" with {prefix}labels"
        raise InputError(f"{within}Give either {prefix}logits or {prefix}probs{both}.")
    key = prefix + kinds[0]
    values = floats(found[key], within + key)
    if values.ndim not in (2, 3) or values.size == 0 or values.shape[-1] < 2:
        binary = values.size and values.shape[1:] in ((), (1,))
        columns = "1 - p and p" if kinds[0] == "probs" else "0 and the logit"
        raise InputError(
            f"{within}{key} must be [N, K] or [S, N, K] with N ≥ 1 and K ≥ 2; got {values.shape}."
            + (f" For two classes, give the columns {columns}." if binary else "")
        )
    if classes not in (None, values.shape[-1]):
        raise InputError(
            f"{within}{key} has {values.shape[-1]} classes, but the test set has {classes}."
        )
    labels = None
    if labelled:
        name = f"{prefix}labels"
        labels = column_of(found, name, key, values.shape[-2], source)
        labels = _indices(labels, values.shape[-1], locator(source, name))
    values = values if values.ndim == 3 else values[None]
    return RawSet(kinds[0], values, labels, locator(source, key, len(values)), SHIFTS[prefix])


def column_of(
    found: dict[str, np.ndarray], name: str, beside: str, rows: int, source: str
) -> np.ndarray:
    """`name` as [N], given as [N] or [N, 1]."""
    if name not in found:
        raise InputError(f"{prefix_of(source)}{beside} is given without {name}.")
    column = found[name]
    if column.shape not in ((rows,), (rows, 1)):
        one_hot = column.ndim == 2 and len(column) == rows
        raise InputError(
            f"{prefix_of(source)}{beside} of shape {found[beside].shape} has {rows} rows, "
            f"so {name} must have shape ({rows},); got {column.shape}."
            + (" For one-hot labels, give their argmax." if one_hot else "")
        )
    return column.reshape(rows)


def _indices(labels: np.ndarray, classes: int, locate: Callable[[int, int], str]) -> np.ndarray:
    if labels.dtype.kind in "biu" and labels.min() >= 0 and labels.max() < classes:
        return labels.astype(np.intp, copy=False)
    numeric = np.can_cast(labels.dtype, np.float64)
    valid = np.isin(labels, np.arange(classes)) if numeric else np.zeros(len(labels), bool)
    if valid.all():
        return labels.astype(np.intp)
    row = int(valid.argmin())
    from_one = numeric and labels.min() == 1 and labels.max() == classes
    raise InputError(
        f"{locate(0, row)}: the label {labels.item(row)!r} is not a whole number from 0 to "
        f"{classes - 1} ({(~valid).sum():,} in all)."
        + (" If labels count from 1, subtract 1." if from_one else "")
    )


def _top_label(found: dict[str, np.ndarray], source: str) -> RawPredictions:
    within = prefix_of(source)
    if others := sorted(found.keys() - TOP_LABEL):
        raise InputError(
            f"{within}confidence goes with true_label and pred_label, not {others[0]}."
        )
    shape = found["confidence"].shape
    if not (shape and shape[0] and shape[1:] in ((), (1,))):
        raise InputError(f"{within}confidence must be [N] with N ≥ 1; got {shape}.")
    *columns, confidence = (
        column_of(found, key, "confidence", shape[0], source) for key in TOP_LABEL
    )
    true, predicted = (_categories(column) for column in columns)
    labels, predictions, classes = top_label_classes(
        true, predicted, lambda row: locator(source, "labels")(0, row)
    )
    values, locate = floats(confidence, f"{within}confidence"), locator(source, "confidence")
    clean = RawSet("confidence", values, labels, locate, predicted=predictions)
    return RawPredictions([clean], classes=classes)


def _categories(column: np.ndarray) -> tuple[np.ndarray, list[str]]:
    values, codes = np.unique(
        column.astype(str) if column.dtype.kind in "OS" else column, return_inverse=True
    )
    return codes, [str(value) for value in values.tolist()]
