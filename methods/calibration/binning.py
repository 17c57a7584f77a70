"""Histogram binning (Zadrozny & Elkan, 2001) and its Bayesian average (Naeini et al., 2015)."""

import dataclasses
import math
from typing import ClassVar

import numpy as np
from scipy import special

from shiftbench.core.errors import check_count
from shiftbench.methods.calibration.arrays import probs_of
from shiftbench.methods.calibration.curves import (
    OneVsRest,
    Steps,
    bin_means,
    equal_mass_ends,
    equal_mass_tops,
)
from shiftbench.methods.predictions.categorical import Prediction


@dataclasses.dataclass(frozen=True)
class Histogram:
    """Each class's positive rate in equal-width bins of its probability."""

    per_class: ClassVar = True
    bins: int = 15

    def __post_init__(self) -> None:
        check_count("calibrator.bins", self.bins, max_value=10_000)

    def fit(self, prediction: Prediction, labels: np.ndarray) -> OneVsRest:
        tops = np.arange(1, self.bins + 1) / self.bins
        columns = enumerate(probs_of(prediction).T)
        return OneVsRest(tuple(bin_means(tops, p, labels == k) for k, p in columns), len(labels))


@dataclasses.dataclass(frozen=True)
class BayesianBinning:
    """BBQ: equal-mass binnings of many sizes, averaged by their marginal likelihood."""

    per_class: ClassVar = True

    def fit(self, prediction: Prediction, labels: np.ndarray) -> OneVsRest:
        rows = len(labels)
        max_bins = min(math.ceil(rows / 5), math.ceil(10 * math.cbrt(rows)))
        sizes = np.arange(max(1, int(math.cbrt(rows) / 10)), max_bins + 1)
        ends = np.concatenate([equal_mass_ends(rows, size) for size in sizes.tolist()])
        columns = enumerate(probs_of(prediction).T)
        return OneVsRest(tuple(_average(p, labels == k, sizes, ends) for k, p in columns), rows)


def _average(probs: np.ndarray, hits: np.ndarray, sizes: np.ndarray, ends: np.ndarray) -> Steps:
    """Average the binnings, whose bins are concatenated in `ends`: `sizes[i]` for binning i."""
    firsts = np.cumsum(sizes) - sizes

    def within(cumulative: np.ndarray) -> np.ndarray:
        each = np.diff(cumulative, prepend=0)
        each[firsts] = cumulative[firsts]
        return each

    ordered = np.sort(probs)
    tops = np.minimum(equal_mass_tops(ordered, ends), 1)
    counts = within(np.searchsorted(ordered, tops, side="right"))
    positives = within(np.searchsorted(np.sort(probs[hits]), tops, side="right"))
    midpoints = np.clip(tops - within(tops) / 2, 1e-200, 1 - 1e-15)
    u, v = np.array([midpoints, 1 - midpoints]) * 2 / np.repeat(sizes, sizes)
    evidence = special.betaln(u + positives, v + (counts - positives)) - special.betaln(u, v)
    weights = np.repeat(special.softmax(np.add.reduceat(evidence, firsts)), sizes)
    rates = np.divide(positives, counts, out=midpoints, where=counts > 0)
    # A sum of step functions jumps wherever one of them does: at the bottom of each of its bins.
    bottoms, kept = np.roll(tops, 1), weights > 1e-9
    bottoms[firsts] = -1
    edges, index = np.unique(bottoms[kept], return_inverse=True)
    values = np.cumsum(np.bincount(index, (weights * within(rates))[kept]))
    return Steps(np.append(edges[1:], 1), np.maximum(values, 0))
