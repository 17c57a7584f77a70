"""Classification with alternating normalisation (Jia et al., 2021), in one round."""

import dataclasses
from typing import ClassVar

import numpy as np

from shiftbench.core.errors import check_number
from shiftbench.methods.calibration.arrays import by_rows, check_shapes, log_probs_of, probs_of
from shiftbench.methods.predictions.categorical import Prediction, log_softmax, logsumexp


@dataclasses.dataclass(frozen=True)
class AlternatingNormalisation:
    """Moves ambiguous rows toward the classes that the confident validation rows under-use.

    With those rows A and the class prior π: p'_k ∝ π_k p_k^α / (p_k^α + Σ_i A_ik^α).
    """

    per_class: ClassVar = True
    threshold: float = 0.75
    power: float = 1.0

    def __post_init__(self) -> None:
        check_number("calibrator.threshold", self.threshold, above=0, below=1)
        check_number("calibrator.power", self.power, above=0, below=100)

    def fit(self, prediction: Prediction, labels: np.ndarray) -> "FittedAlternatingNormalisation":
        """With no confident row, A is the identity matrix, as in the authors' code."""
        classes = prediction.classes
        ambiguity = by_rows(lambda block: _ambiguity(probs_of(block)), prediction)
        confident = np.log(probs_of(prediction.rows(ambiguity < self.threshold)))
        log_mass = logsumexp(self.power * confident, axis=0) if len(confident) else [0.0] * classes
        prior = (np.bincount(labels, minlength=classes) + 1) / (len(labels) + classes)
        settings = float(self.threshold), float(self.power)
        return FittedAlternatingNormalisation(settings, np.log(prior), np.asarray(log_mass))


@dataclasses.dataclass(frozen=True)
class FittedAlternatingNormalisation:
    threshold_and_power: tuple[float, float]
    log_prior: np.ndarray
    log_mass: np.ndarray

    def __post_init__(self) -> None:
        check_shapes((self.log_prior, "k"), (self.log_mass, "k"))

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        threshold, power = self.threshold_and_power
        log_probs = log_probs_of(prediction).copy()
        ambiguous = _ambiguity(probs_of(prediction)) >= threshold
        raised = power * log_probs[ambiguous]
        shares = raised - np.logaddexp(raised, self.log_mass)
        log_probs[ambiguous] = log_softmax(self.log_prior + shares)
        return log_probs


def _ambiguity(probs: np.ndarray) -> np.ndarray:
    """The largest, over k ≥ 2, of the renormalised top k's entropy in base k.

    Dropping the least of the k can lower that entropy, so every k is tried.
    """
    ranked = np.sort(probs, axis=1)[:, ::-1]
    mass = np.cumsum(ranked, axis=1)
    entropies = np.log(mass) - np.cumsum(ranked * np.log(ranked), axis=1) / mass
    return np.max(entropies[:, 1:] / np.log(np.arange(2, probs.shape[1] + 1)), axis=1)
