"""Temperature scaling (Guo et al., 2017): softmax(log q / T), with T minimising validation NLL."""

import dataclasses
import math

import numpy as np
from scipy import optimize

from shiftbench.datasets.errors import InputError
from shiftbench.methods.prediction import Prediction, log_softmax


@dataclasses.dataclass(frozen=True)
class Temperature:
    """Keeps the predicted class. Scaling the logits by c scales T by c."""

    def fit(self, prediction: Prediction, labels: np.ndarray) -> "FittedTemperature":
        """The NLL is convex in 1/T, so its minimum is the one root of its slope."""
        logits = prediction.log_probs.astype(np.float64)
        logits -= logits.max(axis=1, keepdims=True)
        true = logits[np.arange(len(labels)), labels]
        # A label of probability 0 costs the same at every T.
        logits, true = logits[np.isfinite(true)], true[np.isfinite(true)]
        finite = np.where(np.isfinite(logits), logits, 0)

        def slope(log_inverse: float) -> float:
            weights = np.exp(logits * math.exp(log_inverse))
            return float(np.mean((weights * finite).sum(axis=1) / weights.sum(axis=1) - true))

        if not np.any(true < 0):
            raise InputError(
                "No temperature fits: the validation data has no misclassified example, so its NLL "
                "keeps falling as T goes to 0. Use more validation data."
            )
        start = -math.log(-true.min())
        if slope(start - 40) >= 0:
            raise InputError(
                "No temperature fits: the validation predictions are no better than chance."
            )
        root = optimize.brentq(slope, start - 40, start + 40, xtol=1e-10)
        return FittedTemperature(math.exp(-root))


@dataclasses.dataclass(frozen=True)
class FittedTemperature:
    temperature: float

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        return log_softmax(prediction.log_probs.astype(np.float64) / self.temperature)
