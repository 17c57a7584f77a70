"""The estimates of calibration error that are computed on request."""

import abc
import dataclasses
from typing import ClassVar

import numpy as np

from shiftbench.methods.predictions.categorical import Prediction
from shiftbench.metrics import calibration, smoothing
from shiftbench.metrics.calibration import BINS
from shiftbench.metrics.evidence import ClassifierEvidence


@dataclasses.dataclass(frozen=True)
class TopLabel(abc.ABC):
    """One column, from each example's confidence and whether it is correct."""

    column: ClassVar[str]

    @abc.abstractmethod
    def estimate(self, confidence: np.ndarray, correct: np.ndarray) -> float: ...

    def __call__(self, evidence: ClassifierEvidence) -> dict[str, float]:
        outcomes = evidence.outcomes
        if outcomes.labels is None:
            return {}
        return {self.column: self.estimate(outcomes.confidence, outcomes.correct)}


class EqualMass(TopLabel):
    column = "ece_equal_mass"

    def estimate(self, confidence: np.ndarray, correct: np.ndarray) -> float:
        return calibration.ece(calibration.equal_mass(confidence, correct))


class Debiased(TopLabel):
    column = "ece_debiased"

    def estimate(self, confidence: np.ndarray, correct: np.ndarray) -> float:
        return calibration.debiased_l2(calibration.equal_mass(confidence, correct), len(correct))


class Kernel(TopLabel):
    column = "ece_kernel"

    def estimate(self, confidence: np.ndarray, correct: np.ndarray) -> float:
        return smoothing.kernel_ece(confidence, correct)


class Smooth(TopLabel):
    column = "ece_smooth"

    def estimate(self, confidence: np.ndarray, correct: np.ndarray) -> float:
        return smoothing.smooth_ece(confidence, correct)


@dataclasses.dataclass(frozen=True)
class Classwise:
    """The mean over classes of the equal-width ECE of that class's probability (Kull, 2019)."""

    def __call__(self, evidence: ClassifierEvidence) -> dict[str, float]:
        predictions = evidence.predictions
        if predictions is None or predictions.labels is None:
            return {}
        total = np.zeros(predictions.classes * BINS)
        for cells, gaps in predictions.map(_gaps):
            total[cells] += gaps
        return {"ece_classwise": float(np.abs(total).mean() * BINS / predictions.count)}


def _gaps(prediction: Prediction, labels: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The cells (class, bin) in use, and their sums of probability minus one-hot label.

    Few cells are in use where K is large, so that all blocks' results together stay small.
    """
    probs = np.exp(prediction.log_probs, dtype=np.float64, order="C")
    count, classes = probs.shape
    cells = calibration.width_index(probs) + BINS * np.arange(classes)
    probs[np.arange(count), labels] -= 1
    gaps = np.bincount(cells.ravel(), probs.ravel())
    used = np.flatnonzero(gaps)
    return used, gaps[used]
