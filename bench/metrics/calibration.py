"""Top-label calibration error (Naeini et al., 2015; Guo et al., 2017)."""

import math
from typing import NamedTuple

import numpy as np

BINS = 15
EDGE = 3e-7
"""A confidence this close above an edge counts as on it: float32's 0.6 is 0.60000002."""


class Bins(NamedTuple):
    """The bins that hold examples: their share of all, mean confidence and accuracy."""

    share: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray


def width_index(probs: np.ndarray, count: int = BINS) -> np.ndarray:
    """Each probability's place among `count` bins (lo, hi] on [0, 1]; 0 goes to the first."""
    return np.clip(np.ceil((probs - EDGE) * count) - 1, 0, count - 1).astype(np.intp)


def equal_width(confidence: np.ndarray, correct: np.ndarray, count: int = BINS) -> Bins:
    """Sort examples [N] into `count` bins (lo, hi] on [0, 1]."""
    return _bins(width_index(confidence, count), confidence, correct)


def equal_mass(confidence: np.ndarray, correct: np.ndarray, count: int = BINS) -> Bins:
    """Sort examples [N] into up to `count` bins of near-equal size; ties share the lower bin."""
    tops = [run[-1] for run in np.array_split(np.sort(confidence), min(count, len(confidence)))]
    return _bins(np.searchsorted(tops, confidence), confidence, correct)


def ece(bins: Bins) -> float:
    """The gap between accuracy and confidence, averaged over examples."""
    return float(bins.share @ np.abs(bins.accuracy - bins.confidence))


def ece_floor(bins: Bins, examples: int) -> float:
    """The ECE to expect of a perfectly calibrated model with these confidences, by chance alone.

    Each bin adds the mean absolute deviation of a binomial count, in de Moivre's closed form.
    """
    total = 0.0
    for share, p in zip(bins.share.tolist(), bins.confidence.tolist(), strict=True):
        n = round(share * examples)
        if 0 < p < 1:
            k = min(n, math.floor(n * p) + 1)
            ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
            total += 2 * k * math.exp(ways + k * math.log(p) + (n - k + 1) * math.log1p(-p))
    return total / examples


def mce(bins: Bins) -> float:
    """The widest gap of any bin."""
    return float(np.abs(bins.accuracy - bins.confidence).max())


def debiased_l2(bins: Bins, examples: int) -> float:
    """The root mean squared gap, less the sampling variance of each accuracy (Kumar et al., 2019).

    A bin of one example has no estimate of that variance, and adds nothing.
    """
    sizes = np.rint(bins.share * examples)
    variance = bins.accuracy * (1 - bins.accuracy) / np.maximum(sizes - 1, 1)
    squares = np.where(sizes > 1, (bins.accuracy - bins.confidence) ** 2 - variance, 0)
    return float(np.sqrt(max(bins.share @ squares, 0)))


def _bins(index: np.ndarray, confidence: np.ndarray, correct: np.ndarray) -> Bins:
    sizes = np.bincount(index)
    filled = sizes > 0
    means = (np.bincount(index, values)[filled] / sizes[filled] for values in (confidence, correct))
    return Bins(sizes[filled] / len(index), *means)
