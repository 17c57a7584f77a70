"""Isotonic regression: per class (Zadrozny & Elkan, 2002) or shared (Zhang et al., 2020)."""

import dataclasses
from typing import ClassVar

import numpy as np
from scipy import optimize

from shiftbench.methods.calibration.arrays import keep_top, mix_uniform, probs_of
from shiftbench.methods.calibration.curves import OneVsRest, Polyline
from shiftbench.methods.predictions.categorical import Prediction


@dataclasses.dataclass(frozen=True)
class Isotonic:
    """The least-squares non-decreasing map of each class's probability."""

    per_class: ClassVar = True

    def fit(self, prediction: Prediction, labels: np.ndarray) -> OneVsRest:
        columns = enumerate(probs_of(prediction).T)
        return OneVsRest(tuple(_isotonic(p, p[labels == k]) for k, p in columns), len(labels))


@dataclasses.dataclass(frozen=True)
class MulticlassIsotonic:
    """One map for all N K probabilities, made strictly increasing. Keeps the predicted class."""

    def fit(self, prediction: Prediction, labels: np.ndarray) -> "FittedMulticlassIsotonic":
        probs = probs_of(prediction)
        curve = _isotonic(probs, probs[np.arange(len(labels)), labels])
        return FittedMulticlassIsotonic(curve, len(labels))


@dataclasses.dataclass(frozen=True)
class FittedMulticlassIsotonic:
    curve: Polyline
    rows: int

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        probs = probs_of(prediction)
        return keep_top(mix_uniform(self.curve(probs) + 1e-9 * probs, self.rows), prediction)


def _isotonic(probs: np.ndarray, positives: np.ndarray) -> Polyline:
    """Fit the rate of `positives`, which are those of `probs` that belong to a true class."""
    knots, counts = np.unique(probs, return_counts=True)
    hits = np.bincount(np.searchsorted(knots, positives), minlength=len(knots))
    fit = optimize.isotonic_regression(hits / counts, weights=counts)
    corners = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return Polyline(knots[corners], fit.x[corners])
