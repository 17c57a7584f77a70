"""Predictions from named arrays: the arguments of `score`, or the content of NumPy files."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from shiftbench.core.errors import InputError, check_choice
from shiftbench.core.set_kinds import CLEAN, VALIDATION, SetKind
from shiftbench.scoring.inputs import contradictions
from shiftbench.scoring.inputs.array_keys import by_key
from shiftbench.scoring.inputs.array_labels import indexed, scored_rows
from shiftbench.scoring.inputs.labels import (
    categories,
    correctness,
    from_one_hot,
    top_label_classes,
    unshared,
)
from shiftbench.scoring.inputs.names import FORMS, Names, shown
from shiftbench.scoring.inputs.raw import RawPredictions, RawSet
from shiftbench.scoring.inputs.values import both_classes, fractions

KINDS: tuple[Literal["logits", "probs"], ...] = ("logits", "probs")
SHIFTS = {"": CLEAN, "val_": VALIDATION, "ood_": SetKind.OOD.stored_name("given")}
UNSAID = Names()


def from_arrays(
    arrays: Mapping[str, Any], names: Names = UNSAID, *, source: str = "", strict: bool = False
) -> RawPredictions:
    """Check the structure of `arrays`. Those in the plain form are neither copied nor scanned.

    `source` names the file that they come from, which may hold unrelated arrays unless `strict`.
    In a call, a key whose value is None counts as absent.
    """
    where = f"{source}: " if source else ""
    if isinstance(arrays, dict):
        arrays = {name: value for name, value in arrays.items() if value is not None}
    reader = _Reader(by_key(arrays, names, where, strict=strict or not source), names, where)
    found = reader.found.keys()
    prefixes = [x for x in SHIFTS if not x or any(key.startswith(x) for key in found)]
    if found & {"mean", "std"}:
        return _gathered([reader.gaussian_set(x, labelled=x != "ood_") for x in prefixes])
    if found & KINDS:
        if not source and (mixed := found & {"confidence", "correct"}):
            raise InputError(f"Give labels with logits or probs, or else {min(mixed)}; not both.")
        return reader.by_class(prefixes)
    if "confidence" in found:
        return reader.top_label()
    holds, flags = (f"{source} holds {shown([*arrays], 40)}. ", f" {FORMS}") if source else ("", "")
    raise InputError(
        f"{holds}Give labels and either logits or probs, or else true_label, pred_label and "
        f"confidence. For regression, give targets, mean and std.{flags}"
    )


def unlabelled(arrays: Mapping[str, Any]) -> RawSet:
    """Read one set of predictions that comes without labels, as those to be calibrated do."""
    for name in arrays:
        check_choice("key", name, (*KINDS, "mean", "std"))
    reader = _Reader(by_key(arrays, UNSAID, "", strict=True), UNSAID, "")
    if reader.found.keys() & {"mean", "std"}:
        return reader.gaussian_set("", labelled=False)
    return reader.class_set("", labelled=False)[0]


def _gathered(sets: list[RawSet], **more: Any) -> RawPredictions:
    validation = next((x for x in sets if x.shift == VALIDATION), None)
    return RawPredictions([x for x in sets if x is not validation], validation, **more)


@dataclasses.dataclass(frozen=True)
class _Reader:
    """The arrays `found` under our keys. Messages begin with `where`, the file's name if any."""

    found: dict[str, np.ndarray]
    names: Names
    where: str

    def by_class(self, prefixes: list[str]) -> RawPredictions:
        read = [self.class_set(x, labelled=x != "ood_") for x in prefixes]
        notes = list(dict.fromkeys(note for _, each in read for note in each))
        count = read[0][0].values.shape[2]
        for prefix, (raw, _) in zip(prefixes, read, strict=True):
            if (own := raw.values.shape[2]) != count:
                key = prefix + raw.kind
                raise self._error(f"{key} has {own} classes, but the test set has {count}.")
        given = {prefix: raw for prefix, (raw, _) in zip(prefixes, read, strict=True)}
        sets, named, more = indexed(given, self.found, self.names, self.where)
        rows = [sum(x.values.shape[1] for x in each) for each in (given.values(), sets)]
        return _gathered(sets, classes=named, notes=(*notes, *more), ignored=rows[0] - rows[1])

    def class_set(self, prefix: str, *, labelled: bool) -> tuple[RawSet, list[str]]:
        """The set whose keys begin with `prefix`, with its labels as they are given, and notes."""
        kinds = [kind for kind in KINDS if prefix + kind in self.found]
        choice = f"Give either {prefix}logits or {prefix}probs"
        if len(kinds) > 1:
            raise self._error(f"{choice}, not both.")
        if not kinds:
            raise self._error(f"{choice} with {prefix}labels." if labelled else f"{choice}.")
        kind, key, name = kinds[0], prefix + kinds[0], f"{prefix}labels"
        values = self._floats(key, self.found[key])
        if values.ndim == 4 and values.shape[3] == 1:
            values = values[..., 0]
        if values.ndim not in (1, 2, 3) or values.size == 0:
            raise self._error(
                f"{key} must be [N, K] or [S, N, K] with N ≥ 1, or [N] for two classes; "
                f"got {values.shape}."
            )
        if values.ndim < 3:
            values = values.reshape(1, len(values), -1)
        else:
            values = self._members_first(values, key, name)
        notes: list[str] = []
        if kind == "probs":
            values, notes = fractions(values, self.names.percent, self.where)
        if values.shape[2] == 1:
            values = both_classes(values, kind, self.where + key)
        labels = self.found.get(name) if labelled else None
        if labels is not None and labels.shape == values.shape[1:]:
            labels = from_one_hot(labels, lambda row: self._locator(name)(0, row))
        elif labelled:
            labels = self._column(name, key, values.shape[1])
        return RawSet(kind, values, labels, self._locator(key, len(values)), SHIFTS[prefix]), notes

    def top_label(self) -> RawPredictions:
        if others := sorted(x for x in self.found if x.startswith(("val_", "ood_"))):
            raise self._error(f"confidence goes with true_label and pred_label, not {others[0]}.")
        shape = self.found["confidence"].shape
        if not (shape and shape[0] and shape[1:] in ((), (1,))):
            raise self._error(f"confidence must be [N] with N ≥ 1; got {shape}.")
        marked = "correct" in self.found and (self.names.correct or "pred_label" not in self.found)
        truth = "correct" if marked else "labels"
        given, column = (self._column(x, "confidence", shape[0]) for x in (truth, "confidence"))
        kept = scored_rows(given, self.where)
        values = self._floats("confidence", column[kept])[:, None]
        confidence = fractions(values, self.names.percent, self.where)[0][:, 0]

        def locate(row: int, key: str = truth) -> str:
            return self._locator(key)(0, kept[row])

        if marked:
            labels = correctness(categories(given[kept]), locate)
            predicted, named = np.ones_like(labels), None
        else:
            own = self._column("pred_label", "confidence", shape[0])[kept]
            labels, predicted, named = top_label_classes(
                categories(given[kept]), categories(own), locate
            )
            contradictions.check_confidence(confidence, labels, predicted, "confidence", self.where)
        clean = RawSet(
            "confidence",
            confidence,
            labels,
            lambda _, x: locate(x, "confidence"),
            predicted=predicted,
        )
        notes = unshared(labels, predicted, named, self.where)
        return RawPredictions([clean], None, named, notes, ignored=shape[0] - len(kept))

    def gaussian_set(self, prefix: str, *, labelled: bool) -> RawSet:
        targets_key, mean_key, std_key = f"{prefix}targets", f"{prefix}mean", f"{prefix}std"
        needed = [targets_key, mean_key, std_key] if labelled else [mean_key, std_key]
        missing = [key for key in needed if key not in self.found]
        means = None if mean_key in missing else self._moments(mean_key, targets_key)
        if means is None or (missing and (missing != [std_key] or len(means) == 1)):
            raise self._error(f"Give {', '.join(needed)}; {missing[0]} is missing.")
        stds = np.zeros_like(means) if missing else self._moments(std_key, targets_key)
        if means.shape != stds.shape:
            raise self._error(
                f"{mean_key} and {std_key} must both be [N], or both [S, N]; "
                f"got {self.found[mean_key].shape} and {self.found[std_key].shape}."
            )
        targets = None
        if labelled:
            column = self._column(targets_key, mean_key, means.shape[1])
            targets = self._floats(targets_key, column).astype(np.float64)
        locate = self._locator(f"{mean_key} and {std_key}", len(means))
        return RawSet("gaussian", np.stack([means, stds], axis=-1), targets, locate, SHIFTS[prefix])

    def _moments(self, key: str, targets_key: str) -> np.ndarray:
        """Means or standard deviations as [S, N]."""
        values = self._floats(key, self.found[key]).astype(np.float64)
        one_row = np.size(self.found.get(targets_key, ())) == 1
        if values.shape[-1:] == (1,) and values.ndim > (2 if one_row else 1):
            values = values[..., 0]
        if values.ndim not in (1, 2) or values.size == 0:
            raise self._error(f"{key} must be [N] or [S, N]; got {self.found[key].shape}.")
        return values[None] if values.ndim == 1 else self._members_first(values, key, targets_key)

    def _members_first(self, values: np.ndarray, key: str, labels_key: str) -> np.ndarray:
        rows = np.shape(self.found.get(labels_key, 0))[:1]
        if rows != values.shape[:1] or rows == values.shape[1:2]:
            return values
        if values.shape[1] == 1:
            return values.swapaxes(0, 1)
        raise self._error(
            f"{key} of shape {values.shape} has the {rows[0]} examples on its first axis, where "
            f"members belong. If the second axis holds members, give {key}.swapaxes(0, 1); if it "
            f"holds tokens, flatten it into the first, in {labels_key} too."
        )

    def _column(self, key: str, beside: str, rows: int) -> np.ndarray:
        """The array `key`, given as [N] or [N, 1], as [N]. `beside` is the one that sets N."""
        if key not in self.found:
            raise self._error(f"{beside} is given without {key}.")
        column = self.found[key]
        if column.shape not in ((rows,), (rows, 1)):
            raise self._error(
                f"{beside} of shape {self.found[beside].shape} has {rows} rows, "
                f"so {key} must have shape ({rows},); got {column.shape}."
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
