"""One piecewise-linear function applied to every logit, and its likelihood."""

import dataclasses

import numpy as np
from scipy import sparse, special

from shiftbench.methods.calibration.arrays import Scale, check_shapes, logits_of
from shiftbench.methods.calibration.solving import softmax_nll
from shiftbench.methods.predictions.categorical import Prediction, log_softmax

KNOTS = 51


@dataclasses.dataclass(frozen=True)
class LogitMap:
    """Beyond its knots, the function goes on with the mean slope that it has between them."""

    scale: Scale
    knots: np.ndarray
    values: np.ndarray

    def __post_init__(self) -> None:
        check_shapes((self.knots, "n"), (self.values, "n"))

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        x = self.scale(logits_of(prediction))
        first, last = self.knots[[0, -1]]
        beyond = (x - np.clip(x, first, last)) * (self.values[-1] - self.values[0]) / (last - first)
        return log_softmax(np.interp(x, self.knots, self.values) + beyond)


@dataclasses.dataclass(frozen=True)
class MapLikelihood:
    """The validation NLL as a function of a map's values at evenly spaced knots.

    `basis` [K N, knots] interpolates those values at every logit, class by class.
    """

    scale: Scale
    knots: np.ndarray
    basis: sparse.csr_array
    labels: np.ndarray

    @staticmethod
    def of(prediction: Prediction, labels: np.ndarray) -> "MapLikelihood":
        logits = logits_of(prediction)
        scale = Scale.of(logits)
        x = scale(logits).T.ravel()
        knots = np.linspace(x.min(), max(x.max(), x.min() + 1), KNOTS)
        x = (x - knots[0]) / (knots[1] - knots[0])
        cell = np.minimum(x.astype(np.int32), KNOTS - 2)
        x -= cell
        weights, columns = np.stack([1 - x, x], axis=1), np.stack([cell, cell + 1], axis=1)
        parts = weights.ravel(), columns.ravel(), np.arange(0, weights.size + 1, 2)
        return MapLikelihood(scale, knots, sparse.csr_array(parts, (len(x), KNOTS)), labels)

    def nll(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = softmax_nll(self._logits(values), self.labels)
        return loss, self.basis.T @ slope.ravel()

    def hessian(self, values: np.ndarray) -> np.ndarray:
        """Σ over rows of the covariance of the basis functions under the row's distribution."""
        probs = special.softmax(self._logits(values), axis=0)
        classes, rows = probs.shape
        weighted = sparse.diags_array(probs.ravel()) @ self.basis
        over_classes = sparse.hstack([sparse.eye_array(rows, format="csr")] * classes)
        means = (over_classes @ weighted).toarray()
        return (self.basis.T @ weighted).toarray() - means.T @ means

    def _logits(self, values: np.ndarray) -> np.ndarray:
        return (self.basis @ values).reshape(-1, len(self.labels))
