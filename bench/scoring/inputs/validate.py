"""The boundary of scoring: check the values that a user gave, once, and pool their members."""

import dataclasses
import functools

import numpy as np

from shiftbench.core.blocks import map_blocks
from shiftbench.core.errors import InputError
from shiftbench.methods.predictions.categorical import Prediction, Samples
from shiftbench.methods.predictions.distribution import Distribution
from shiftbench.methods.predictions.gaussian import Gaussian, GaussianSamples
from shiftbench.methods.predictions.shares import pool_shares
from shiftbench.metrics.evidence import BlockedPredictions
from shiftbench.metrics.outcomes import Outcomes
from shiftbench.scoring.inputs.raw import RawSet
from shiftbench.scoring.inputs.values import sum_tolerance

FEW_CLASSES = 48
"""Below this, NumPy reduces over the classes faster when examples lie next to each other."""


def checked(raw: RawSet, *, energy: bool = True) -> BlockedPredictions[Distribution]:
    """Raise an InputError that names the first faulty row, or return predictions that cannot fail.

    Probabilities have no energy, and `energy=False` drops that of logits too.
    """
    if raw.kind == "gaussian":
        return _gaussians(raw)
    members, count, classes = raw.values.shape
    dtype = _precision(raw.values)
    map_blocks(functools.partial(_check_block, raw, dtype), count, members * classes)

    def block(rows: slice) -> Prediction:
        values = raw.values[:, rows]
        if classes < FEW_CLASSES:
            values = np.ascontiguousarray(values.swapaxes(1, 2), dtype).swapaxes(1, 2)
        values = values.astype(dtype, copy=False)
        with np.errstate(all="ignore"):
            if raw.kind == "probs":
                return pool_shares(values)
            prediction = Samples(values).pool()
        if not energy:
            del prediction.scores["energy"]
        return prediction

    return BlockedPredictions(block, count, members * classes, raw.labels, raw.examples)


def checked_top_label(raw: RawSet) -> Outcomes:
    confidence = raw.values.astype(np.float64)
    valid = (confidence >= 0) & (confidence <= 1.001)
    if not valid.all():
        row = int(valid.argmin())
        value = "NaN or empty" if np.isnan(confidence[row]) else f"{confidence[row]:g}"
        hint = " For percentages, give --percent." if 1 < confidence[row] <= 100 else ""
        raise InputError(f"{raw.locate(0, row)}: the confidence is {value}, not from 0 to 1.{hint}")
    assert raw.predicted is not None
    return Outcomes(raw.predicted, (1 - confidence).clip(min=0), {}, raw.labels)


def _precision(values: np.ndarray) -> type:
    """Float32 input stays float32, unless its classes lie so close that normalising blurs them."""
    if values.dtype.itemsize > 4 or values.dtype.kind in "iu":
        return np.float64
    sample = values[0, :: max(1, values.shape[1] // 16)].astype(np.float32)
    with np.errstate(invalid="ignore"):
        return np.float32 if np.ptp(sample, axis=1).min() > 0.05 else np.float64


@np.errstate(all="ignore")
def _check_block(raw: RawSet, dtype: type, rows: slice) -> None:
    """A quick test passes most blocks; the others are searched for each kind of fault."""
    values: np.ndarray = raw.values[:, rows].astype(dtype, copy=False)
    if raw.kind == "probs":
        sums = np.einsum("snk->sn", values)
        off_one = np.abs(sums - 1) > sum_tolerance(values.shape[2])
        if values.min() >= 0 and not off_one.any():
            return
        hint = "If these are logits, name them so or give --logits"
        faults = {
            "the probs hold NaN or an empty cell": np.isnan(values).any(axis=2),
            f"a probability is negative. {hint}": (values < 0).any(axis=2),
            f"the probs sum to {sums.T.flat[off_one.T.argmax()]:.4g}, not 1. {hint}": off_one,
        }
    else:
        # Each row's largest logit lies between these two, and is summed over the members.
        bounds = np.array([values[..., 0].min(), values.max()])
        if np.isfinite(bounds * len(values)).all():
            return
        top = values.max(axis=2)
        faults = {
            "the logits hold NaN or an empty cell": np.isnan(top),
            "a logit is +inf": np.isposinf(top),
            "every logit is -inf": np.isneginf(top),
            "the members' logits are too large to add": ~np.isfinite(top.sum(0, keepdims=True)),
        }
    for cause, faulty in faults.items():
        if faulty.any():
            row, member = np.argwhere(faulty.T)[0].tolist()
            raise InputError(f"{raw.locate(member, rows.start + row)}: {cause}.")


def _gaussians(raw: RawSet) -> BlockedPredictions[Gaussian]:
    means, stds = np.moveaxis(raw.values.astype(np.float64, copy=False), 2, 0)
    members_differ = means.max(axis=0) > means.min(axis=0) + 1e-150
    has_spread = members_differ | (stds.max(axis=0) > 1e-150)
    faults = {
        "the mean is not a finite number": ~(np.abs(means) < 1e150),
        "the std is not a finite number of at least 0": ~((stds >= 0) & (stds < 1e150)),
        "the std is 0 or not given, and no members differ": ~has_spread[None],
    }
    if raw.labels is not None:
        faults["the target is not a finite number"] = ~(np.abs(raw.labels[None]) < 1e150)
    for cause, faulty in faults.items():
        if faulty.any():
            member, row = np.argwhere(faulty)[0].tolist()
            raise InputError(f"{raw.locate(member, row)}: {cause} ({faulty.sum():,} in all).")
    pooled = BlockedPredictions.of(GaussianSamples(means, stds**2).pool(), raw.labels)
    return dataclasses.replace(pooled, examples=raw.examples)
