"""Step and piecewise-linear maps of a probability, and the binning that fits them."""

import dataclasses

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.methods.calibration.arrays import check_shapes, mix_uniform, probs_of
from shiftbench.methods.predictions.categorical import Prediction


@dataclasses.dataclass(frozen=True)
class Steps:
    """A probability for each bin (lo, hi] of [0, 1]; `tops` holds each hi, and ends at 1."""

    tops: np.ndarray
    values: np.ndarray

    def __post_init__(self) -> None:
        _check_curve(self.tops, self.values)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.tops[:-1], x)]


@dataclasses.dataclass(frozen=True)
class Polyline:
    """Probabilities that are linear between the knots and constant beyond them."""

    knots: np.ndarray
    values: np.ndarray

    def __post_init__(self) -> None:
        _check_curve(self.knots, self.values)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, self.knots, self.values)


@dataclasses.dataclass(frozen=True)
class OneVsRest:
    """A curve for each class's probability, fitted on `rows` examples (Zadrozny & Elkan, 2002)."""

    curves: tuple[Steps | Polyline, ...]
    rows: int

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        columns = zip(self.curves, probs_of(prediction).T, strict=True)
        return mix_uniform(np.array([curve(probs) for curve, probs in columns]).T, self.rows)


def equal_mass_tops(ordered: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The tops of bins that end before the indices `ends`: midway to the next value, or 1."""
    following = ordered[np.minimum(ends, len(ordered) - 1)]
    return np.where(ends == len(ordered), 1, (ordered[ends - 1] + following) / 2)


def equal_mass_ends(rows: int, bins: int) -> np.ndarray:
    """Where each of at most `bins` near-equal runs ends; the longer runs come first."""
    count = np.arange(1, min(bins, rows) + 1)
    return count * (rows // bins) + np.minimum(count, rows % bins)


def bin_means(tops: np.ndarray, x: np.ndarray, y: np.ndarray) -> Steps:
    """The mean of y in each bin of x. An empty bin gives its midpoint."""
    index = np.searchsorted(tops[:-1], x)
    counts, sums = np.bincount(index, minlength=len(tops)), np.bincount(index, y, len(tops))
    midpoints = tops - np.diff(tops, prepend=0) / 2
    return Steps(tops, np.divide(sums, counts, out=midpoints, where=counts > 0))


def _check_curve(x: np.ndarray, y: np.ndarray) -> None:
    check_shapes((x, "n"), (y, "n"))
    if np.any(np.diff(x) < 0) or np.any(y < 0):
        raise InputError("A curve needs ordered knots and values of at least 0.")
