"""Top-label calibration error (Naeini et al., 2015; Guo et al., 2017)."""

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


def equal_width(confidence: np.ndarray, correct: np.ndarray, count: int = BINS) -> Bins:
    """Sort examples [N] into `count` bins (lo, hi] on [0, 1]."""
    index = np.clip(np.ceil((confidence - EDGE) * count) - 1, 0, count - 1).astype(np.intp)
    sizes = np.bincount(index)
    filled = sizes > 0
    means = (np.bincount(index, values)[filled] / sizes[filled] for values in (confidence, correct))
    return Bins(sizes[filled] / len(index), *means)


def ece(bins: Bins) -> float:
    """The gap between accuracy and confidence, averaged over examples."""
    return float(bins.share @ np.abs(bins.accuracy - bins.confidence))


def mce(bins: Bins) -> float:
    """The widest gap of any bin."""
    return float(np.abs(bins.accuracy - bins.confidence).max())
