"""Temperature scaling (Guo et al., 2017): softmax(log q / T), with T minimising validation NLL."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from shiftbench.core.blocks import map_blocks
from shiftbench.core.errors import InputError, check_number
from shiftbench.methods.predictions.categorical import Prediction, log_softmax, row_dot


@dataclasses.dataclass(frozen=True)
class Temperature:
    """Keeps the predicted class. Scaling the logits by c scales T by c."""

    def fit(self, prediction: Prediction, labels: np.ndarray) -> "FittedTemperature":
        """The NLL is convex in 1/T, so its minimum is the one root of its slope."""
        log_probs = prediction.log_probs
        top = log_probs.max(axis=1)
        gaps = top - log_probs[np.arange(len(labels)), labels]
        # A label of probability 0 costs the same at every T.
        counted = np.isfinite(gaps)
        mistakes = gaps[counted & (gaps > 0)]
        if not len(mistakes):
            raise InputError(
                "No temperature fits: the validation data has no misclassified example, so its NLL "
                "keeps falling as T goes to 0. Use more validation data."
            )
        unit = float(mistakes.mean(dtype=np.float64))

        def excess_and_slope(inverse: float) -> tuple[float, float]:
            """log(the labels' gap / the expected gap), and its slope in log(1/T).

            At T = unit / inverse. It has the sign of the NLL's slope, and is closer to a line.
            """

            def moments(rows: slice) -> tuple[float, float]:
                logits = log_probs[rows] - top[rows, None]
                logits *= inverse / unit
                weights = np.exp(np.maximum(logits, -1e4, out=logits))
                total = weights.sum(axis=1)
                weights *= logits
                mean = weights.sum(axis=1) / total
                variance = row_dot(weights, logits) / total - mean**2
                return mean.sum(where=counted[rows], dtype=np.float64), variance.sum()

            mean, variance = np.sum(map_blocks(moments, *log_probs.shape), axis=0).tolist()
            expected = max(-mean, 1e-200)
            return math.log(inverse * len(mistakes) / expected), variance / expected

        return FittedTemperature(unit / _root(excess_and_slope))


@dataclasses.dataclass(frozen=True)
class FittedTemperature:
    temperature: float

    def __post_init__(self) -> None:
        check_number("temperature", self.temperature, above=0)

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        return log_softmax(prediction.log_probs.astype(np.float64) / self.temperature)


def _root(excess_and_slope: Callable[[float], tuple[float, float]]) -> float:
    """Newton's steps in log space from 1, bisecting where they would leave the bracket."""
    at, low, high = 0.0, -40.0, 40.0
    while high - low > 1e-6:
        excess, slope = excess_and_slope(math.exp(at))
        step = max(-2.0, min(2.0, -excess / max(slope, 1e-300)))
        if abs(step) < 1e-4 and slope > 0:
            return math.exp(at + step)
        low, high = (low, at) if excess >= 0 else (at, high)
        at = at + step if low < at + step < high else (low + high) / 2
    if at < -39:
        raise InputError(
            "No temperature fits: the validation predictions are no better than chance."
        )
    return math.exp(at)
