"""Ensemble temperature scaling (Zhang et al., 2020): w₁ softmax(log p / T) + w₂ p + w₃ / K."""

import dataclasses
import math

import numpy as np
from scipy import optimize

from shiftbench.core.blocks import map_blocks
from shiftbench.core.errors import InputError
from shiftbench.methods.calibration.arrays import keep_top, log_probs_of, probs_of
from shiftbench.methods.calibration.temperature import FittedTemperature, Temperature
from shiftbench.methods.predictions.categorical import Prediction, logsumexp, normalise, row_dot


@dataclasses.dataclass(frozen=True)
class EnsembleTemperature:
    """T and then w minimise the Brier score. Keeps the predicted class."""

    def fit(self, prediction: Prediction, labels: np.ndarray) -> "FittedEnsembleTemperature":
        """T is sought within a factor of 10 of the one that minimises the NLL."""
        try:
            centre = Temperature().fit(prediction, labels).temperature
        except InputError as error:
            raise InputError(f"The ensemble_temperature calibrator failed. {error}") from error
        count, classes = prediction.log_probs.shape

        def errors(probs: np.ndarray, rows: slice) -> np.ndarray:
            probs[np.arange(len(probs)), labels[rows]] -= 1
            return probs

        def tempered(decades: float, rows: slice) -> np.ndarray:
            logits = log_probs_of(prediction.rows(rows)) / (centre * 10**decades)
            return errors(normalise(logits)[1], rows)

        def brier(decades: float) -> float:
            return sum(map_blocks(lambda x: np.square(tempered(decades, x)).sum(), count, classes))

        decades = optimize.minimize_scalar(brier, bounds=(-1, 1)).x

        def products(rows: slice) -> np.ndarray:
            original = errors(probs_of(prediction.rows(rows)), rows)
            uniform = errors(np.full_like(original, 1 / classes), rows)
            parts = tempered(decades, rows), original, uniform
            return np.array([[row_dot(a, b).sum() for a in parts] for b in parts])

        gram = np.sum(map_blocks(products, count, classes), axis=0)
        return FittedEnsembleTemperature(float(centre * 10**decades), *_argmin_on_simplex(gram))


@dataclasses.dataclass(frozen=True)
class FittedEnsembleTemperature:
    temperature: float
    tempered_weight: float
    original_weight: float
    uniform_weight: float

    def __post_init__(self) -> None:
        weights = self.tempered_weight, self.original_weight, self.uniform_weight
        if self.temperature <= 0 or min(weights) < 0 or not math.isclose(sum(weights), 1):
            raise InputError("The temperature must be positive, and the weights a distribution.")

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        original = log_probs_of(prediction)
        parts = [
            (self.tempered_weight, FittedTemperature(self.temperature).log_probs(prediction)),
            (self.original_weight, original),
            (self.uniform_weight, np.full_like(original, -math.log(original.shape[1]))),
        ]
        weighted = [part + math.log(weight) for weight, part in parts if weight > 0]
        return keep_top(logsumexp(np.array(weighted, np.float64), axis=0), prediction)


def _argmin_on_simplex(gram: np.ndarray) -> list[float]:
    """argmin wᵀ G w. It is quadratic in w's length, so a soft Σ w = 1 changes only that length."""
    values, vectors = np.linalg.eigh(gram / gram.max())
    root = (vectors * np.sqrt(np.maximum(values, 0))).T
    weights, _ = optimize.nnls(np.vstack([root, np.ones(3)]), np.array([0.0, 0, 0, 1]))
    return (weights / weights.sum()).tolist()
