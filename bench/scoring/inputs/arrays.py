"""Predictions from named arrays: the arguments of `score`, or the content of an .npz file."""

import dataclasses
import difflib
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from shiftbench.core.errors import InputError, check_choice, unknown
from shiftbench.core.set_kinds import CLEAN, VALIDATION, SetKind
from shiftbench.datasets.readers.table import check_size
from shiftbench.scoring.inputs.labels import Categories, top_label_classes
from shiftbench.scoring.inputs.raw import MAX_VALUES, RawPredictions, RawSet

KINDS: tuple[Literal["logits", "probs"], ...] = ("logits", "probs")
SHIFTS = {"": CLEAN, "val_": VALIDATION, "ood_": SetKind.OOD.stored_name("given")}
CLASS_KEYS = tuple(prefix + name for prefix in SHIFTS for name in ("labels", *KINDS))
GAUSSIAN_KEYS = tuple(prefix + name for prefix in SHIFTS for name in ("targets", "mean", "std"))
TOP_LABEL = ("true_label", "pred_label", "confidence")
NAMES_A_SET = re.compile(
    r"(?=.*(logit|prob|label))(.*_)?(val(id(ation)?)?|cal(ib(ration)?)?|ood)(_|$)"
)


def from_arrays(arrays: Mapping[str, ArrayLike | None], *, source: str = "") -> RawPredictions:
    """Check the structure of `arrays`, without copying or scanning logits or probabilities.

    A key whose value is None counts as absent. `source` names the file that they come from, which
    may hold unrelated arrays too.
    """
    reader = _Reader.of(arrays, source)
    found = reader.found.keys()
    if not (reader.regression or found & KINDS):
        if "confidence" in found:
            return reader.top_label()
        holds = f"{source} holds {', '.join(arrays)}. " if source else ""
        raise InputError(
            f"{holds}Give labels and either logits or probs, or else {', '.join(TOP_LABEL)}. "
            "For regression, give targets, mean and std."
        )
    if not source and (mixed := found & TOP_LABEL):
        raise InputError(
            f"Give labels with logits or probs, or all of {', '.join(TOP_LABEL)}; "
            f"got {min(mixed)} among {', '.join(found)}."
        )
    sets = {
        prefix: reader.read_set(prefix, labelled=prefix != "ood_")
        for prefix in SHIFTS
        if not prefix or any(key.startswith(prefix) for key in found)
    }
    validation = sets.pop("val_", None)
    return RawPredictions(list(sets.values()), validation)


def unlabelled(arrays: Mapping[str, ArrayLike | None]) -> RawSet:
    """Read one set of predictions that comes without labels, as those to be calibrated do."""
    for name in arrays:
        check_choice("key", name, (*KINDS, "mean", "std"))
    return _Reader.of(arrays, "").read_set("", labelled=False)


@dataclasses.dataclass(frozen=True)
class _Reader:
    """The arrays `found` under valid keys. Messages begin with `where`, the file's name if any."""

    found: dict[str, np.ndarray]
    where: str
    regression: bool

    @staticmethod
    def of(arrays: Mapping[str, ArrayLike | None], source: str) -> "_Reader":
        where, keys = f"{source}: " if source else "", [name.lower() for name in arrays]
        # A classifier's file may hold a `mean` and `std` of its own, such as those of its inputs.
        regression = bool({"mean", "std"} & {*keys}) and not {*KINDS, "confidence"} & {*keys}
        valid = GAUSSIAN_KEYS if regression else CLASS_KEYS + TOP_LABEL

        def is_misspelt(key: str) -> bool:
            if regression:
                return key.startswith(("val", "cal", "ood"))
            absent = set(CLASS_KEYS) - {*keys, "ood_labels"}
            similar = difflib.get_close_matches(key, absent, cutoff=0.85)
            return bool(similar or NAMES_A_SET.match(key))

        found = {}
        for key, name in zip(keys, arrays, strict=True):
            if key not in valid:
                if not source or is_misspelt(key):
                    raise InputError(f"{where}{unknown('key', name, valid)}")
            elif keys.count(key) > 1:
                raise InputError(f"{where}{key} is given twice.")
            elif key != "ood_labels" and (value := arrays[name]) is not None:
                found[key] = _as_array(value, where + key)
        return _Reader(found, where, regression)

    def read_set(self, prefix: str, *, labelled: bool) -> RawSet:
        """The set whose keys begin with `prefix`."""
        read = self._gaussian_set if self.regression else self._class_set
        return read(prefix, labelled)

    def top_label(self) -> RawPredictions:
        if others := sorted(self.found.keys() - TOP_LABEL):
            raise self._error(f"confidence goes with true_label and pred_label, not {others[0]}.")
        shape = self.found["confidence"].shape
        if not (shape and shape[0] and shape[1:] in ((), (1,))):
            raise self._error(f"confidence must be [N] with N ≥ 1; got {shape}.")
        true, predicted, confidence = (self._column(x, "confidence", shape[0]) for x in TOP_LABEL)
        labels, predictions, classes = top_label_classes(
            _categories(true), _categories(predicted), lambda row: self._locator("labels")(0, row)
        )
        values, locate = self._floats("confidence", confidence), self._locator("confidence")
        clean = RawSet("confidence", values, labels, locate, predicted=predictions)
        return RawPredictions([clean], classes=classes)

    def _class_set(self, prefix: str, labelled: bool) -> RawSet:
        kinds = [kind for kind in KINDS if prefix + kind in self.found]
        choice = f"Give either {prefix}logits or {prefix}probs"
        if len(kinds) > 1:
            raise self._error(f"{choice}, not both.")
        if not kinds:
            raise self._error(f"{choice} with {prefix}labels." if labelled else f"{choice}.")
        key = prefix + kinds[0]
        values = self._floats(key, self.found[key])
        if values.ndim not in (2, 3) or values.size == 0 or values.shape[-1] < 2:
            binary = values.size and values.shape[1:] in ((), (1,))
            columns = "1 - p and p" if kinds[0] == "probs" else "0 and the logit"
            raise self._error(
                f"{key} must be [N, K] or [S, N, K] with N ≥ 1 and K ≥ 2; got {values.shape}."
                + (f" For two classes, give the columns {columns}." if binary else "")
            )
        values = values if values.ndim == 3 else values[None]
        members, rows, classes = values.shape
        expected = next(self.found[kind] for kind in KINDS if kind in self.found).shape[-1]
        if classes != expected:
            raise self._error(f"{key} has {classes} classes, but the test set has {expected}.")
        labels = None
        if labelled:
            name = f"{prefix}labels"
            labels = _indices(self._column(name, key, rows), classes, self._locator(name))
        return RawSet(kinds[0], values, labels, self._locator(key, members), SHIFTS[prefix])

    def _gaussian_set(self, prefix: str, labelled: bool) -> RawSet:
        targets_key, mean_key, std_key = f"{prefix}targets", f"{prefix}mean", f"{prefix}std"
        needed = [targets_key, mean_key, std_key] if labelled else [mean_key, std_key]
        if missing := [key for key in needed if key not in self.found]:
            raise self._error(f"Give {', '.join(needed)}; {missing[0]} is missing.")
        mean, std = (self._floats(key, self.found[key]) for key in (mean_key, std_key))
        if mean.shape != std.shape or mean.ndim not in (1, 2) or mean.size == 0:
            raise self._error(
                f"{mean_key} and {std_key} must both be [N], or both [S, N]; "
                f"got {mean.shape} and {std.shape}."
            )
        values = np.stack([mean.astype(np.float64), std.astype(np.float64)], axis=-1)
        if mean.ndim == 1 or (mean.shape[1] == 1 and np.size(self.found.get(targets_key, ())) != 1):
            values = values.reshape(1, -1, 2)
        targets = None
        if labelled:
            column = self._column(targets_key, mean_key, values.shape[1])
            targets = self._floats(targets_key, column).astype(np.float64)
        locate = self._locator(f"{mean_key} and {std_key}", len(values))
        return RawSet("gaussian", values, targets, locate, SHIFTS[prefix])

    def _column(self, key: str, beside: str, rows: int) -> np.ndarray:
        """The array `key`, given as [N] or [N, 1], as [N]. `beside` is the one that sets N."""
        if key not in self.found:
            raise self._error(f"{beside} is given without {key}.")
        column = self.found[key]
        if column.shape not in ((rows,), (rows, 1)):
            one_hot = column.ndim == 2 and len(column) == rows
            raise self._error(
                f"{beside} of shape {self.found[beside].shape} has {rows} rows, "
                f"so {key} must have shape ({rows},); got {column.shape}."
                + (" For one-hot labels, give their argmax." if one_hot else "")
            )
        return column.reshape(rows)

    def _floats(self, key: str, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind in "biu":
            return values.astype(np.float64)
        if values.dtype.kind != "f" and values.dtype.name != "bfloat16":
            raw_bytes = values.dtype == "V2"
            raise self._error(
                f"{key} must hold real numbers, such as float32; got {values.dtype}."
                + (" An .npz cannot hold bfloat16: save it as float32." if raw_bytes else "")
            )
        return values

    def _locator(self, key: str, members: int = 1) -> Callable[[int, int], str]:
        name = self.where + key

        def locate(member: int, example: int) -> str:
            which = f"member {member}, " if members > 1 else ""
            return f"{name}, {which}row {example} (counting from 0)"

        return locate

    def _error(self, message: str) -> InputError:
        return InputError(self.where + message)


def _as_array(value: Any, what: str) -> np.ndarray:
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        value = [_as_array(part, what) for part in value]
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


def _categories(column: np.ndarray) -> Categories:
    values, codes = np.unique(
        column.astype(str) if column.dtype.kind in "OS" else column, return_inverse=True
    )
    return codes, [str(value) for value in values.tolist()]
