"""Check the values that a user gave, block by block, on their way to being pooled."""

import dataclasses

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.methods.predictions.categorical import Prediction, Samples
from shiftbench.methods.predictions.gaussian import GaussianSamples
from shiftbench.metrics.evidence import BlockedPredictions
from shiftbench.metrics.outcomes import Outcomes
from shiftbench.scoring.inputs.raw import RawSet

FEW_CLASSES = 48
"""Below this, NumPy reduces over the classes faster when examples lie next to each other."""


def checked(given: RawSet, *, energy: bool = True) -> BlockedPredictions | Outcomes:
    """A fault in the values is raised when its block is first used.

    Probabilities have no energy, and `energy=False` drops that of logits too.
    """
    if given.kind == "confidence":
        return _top_label(given)
    if given.kind == "gaussian":
        return _gaussians(given)
    members, count, classes = given.values.shape
    dtype = _precision(given.values)

    def block(rows: slice) -> Prediction:
        values = given.values[:, rows]
        if classes < FEW_CLASSES:
            values = np.ascontiguousarray(values.swapaxes(1, 2), dtype).swapaxes(1, 2)
        values = values.astype(dtype, copy=False)
        with np.errstate(all="ignore"):
            log_probs, scores = Samples(np.log(values) if given.kind == "probs" else values).pool()
            if given.kind == "probs":
                sums = values.sum(axis=2) if members > 1 else np.exp(-scores["energy"])
                sound = np.abs(sums - 1).max() <= sum_tolerance(classes)
            else:
                sound = True
            if not (sound and np.isfinite(scores["energy"]).all()):
                raise _fault(given, values, first=rows.start)
        if given.kind == "probs" or not energy:
            del scores["energy"]
        return Prediction(log_probs, scores)

    return BlockedPredictions(block, count, members * classes, given.labels, given.examples)


def sum_tolerance(classes: int) -> float:
    """How far from 1 a row may sum: enough for rounding to three decimals."""
    return min(0.25, 0.0005 * classes + 0.01)


def _precision(values: np.ndarray) -> type:
    """Float32 input stays float32, unless its classes lie so close that normalising blurs them."""
    if values.dtype.itemsize > 4 or values.dtype.kind in "iu":
        return np.float64
    sample = values[0, :: max(1, values.shape[1] // 16)].astype(np.float32)
    with np.errstate(invalid="ignore"):
        return np.float32 if np.ptp(sample, axis=1).min() > 0.05 else np.float64


def _fault(given: RawSet, values: np.ndarray, *, first: int) -> InputError:
    """The error for the first kind of fault in `values` [S, n, K], which begin at row `first`."""
    sums = values.sum(axis=2)
    faults = {f"the {given.kind} hold NaN or an empty cell": np.isnan(values).any(axis=2)}
    if given.kind == "probs":
        hint = "If these are logits, name them so"
        faults[f"a probability is negative. {hint}"] = (values < 0).any(axis=2)
        faults[f"the probs sum to {{sum:.4g}}, not 1. {hint}"] = np.abs(
            sums - 1
        ) > 0.999 * sum_tolerance(values.shape[2])
    faults["a logit is +inf"] = np.isposinf(values).any(axis=2)
    faults["every logit is -inf"] = np.isneginf(values).all(axis=2)
    for cause, faulty in faults.items():
        for row, member in np.argwhere(faulty.T)[:1].tolist():
            place = given.locate(member, first + row)
            return InputError(f"{place}: {cause.format(sum=sums[member, row])}.")
    return InputError(f"{given.locate(0, first)}: the values from here on are too large to add.")


def _gaussians(given: RawSet) -> BlockedPredictions:
    means, stds = np.moveaxis(given.values.astype(np.float64, copy=False), 2, 0)
    faults = {
        "the mean is not a finite number": ~(np.abs(means) < 1e150),
        "the std is not a finite number above 0": ~((stds > 1e-150) & (stds < 1e150)),
    }
    if given.labels is not None:
        faults["the target is not a finite number"] = ~(np.abs(given.labels[None]) < 1e150)
    for cause, faulty in faults.items():
        for member, row in np.argwhere(faulty)[:1].tolist():
            raise InputError(f"{given.locate(member, row)}: {cause} ({faulty.sum():,} in all).")
    pooled = BlockedPredictions.of(GaussianSamples(means, stds**2).pool(), given.labels)
    return dataclasses.replace(pooled, examples=given.examples)


def _top_label(given: RawSet) -> Outcomes:
    confidence = given.values.astype(np.float64)
    for row in np.flatnonzero(~((confidence >= 0) & (confidence <= 1.001)))[:1].tolist():
        value = "NaN or empty" if np.isnan(confidence[row]) else f"{confidence[row]:g}"
        raise InputError(f"{given.locate(0, row)}: the confidence is {value}, not from 0 to 1.")
    assert given.predicted is not None
    return Outcomes(given.predicted, (1 - confidence).clip(min=0), {}, given.labels)
