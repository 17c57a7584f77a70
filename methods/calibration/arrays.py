"""What calibrators read from a prediction, and the steps that finish their output."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from shiftbench.core.blocks import map_blocks
from shiftbench.core.errors import InputError
from shiftbench.methods.predictions.categorical import Prediction

TYPICAL_MARGIN = 3
MAX_DEPTH = 100


def log_probs_of(prediction: Prediction) -> np.ndarray:
    return np.asarray(prediction.log_probs, np.float64)


def logits_of(prediction: Prediction) -> np.ndarray:
    return np.asarray(Prediction(log_probs_of(prediction), prediction.scores).logits)


def probs_of(prediction: Prediction) -> np.ndarray:
    """Probabilities of at least 1e-200, so that one can divide by the difference of any two."""
    return np.exp(np.maximum(log_probs_of(prediction), math.log(1e-200)))


def by_rows(function: Callable[[Prediction], np.ndarray], prediction: Prediction) -> np.ndarray:
    """Compute `function(prediction)` [N, ...] block by block, to bound the memory in use."""
    shape = prediction.log_probs.shape
    return np.concatenate(map_blocks(lambda rows: function(prediction.rows(rows)), *shape))


@dataclasses.dataclass(frozen=True)
class Scale:
    """Brings logits of any size to a standard one, in which the median top-two margin is 3.

    A logit more than `depth` units below its row's largest, -inf included, is raised to that.
    """

    offset: float
    unit: float
    depth: float

    def __post_init__(self) -> None:
        if min(self.unit, self.depth) <= 0:
            raise InputError("A scale's unit and depth must be positive.")

    @staticmethod
    def of(logits: np.ndarray) -> "Scale":
        """Fit to validation logits [N, K]. The depth is one unit more than their widest range."""

        def extremes(rows: slice) -> np.ndarray:
            block = logits[rows]
            least = block.min(axis=1)
            if np.isinf(least).any():
                least = block.min(axis=1, where=np.isfinite(block), initial=np.inf)
            return np.vstack([least, np.partition(block, -2, axis=1)[:, -2:].T], dtype=np.float64)

        least, second, top = np.hstack(map_blocks(extremes, *logits.shape))
        margins = (top - second)[np.isfinite(second) & (second < top)]
        unit = float(np.median(margins)) / TYPICAL_MARGIN if len(margins) else 1.0
        reached = min(float(np.max(top - least)), MAX_DEPTH * unit) / unit
        return Scale(float(np.median(top)), unit, reached + 1)

    def floored(self, logits: np.ndarray) -> np.ndarray:
        return np.maximum(logits, logits.max(axis=1, keepdims=True) - self.depth * self.unit)

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        return (self.floored(logits) - self.offset) / self.unit


def mix_uniform(scores: np.ndarray, rows: int) -> np.ndarray:
    """Log of the renormalised `scores` [N, K], with 1/(rows + 1) of the uniform distribution."""
    classes = scores.shape[1]
    total = scores.sum(axis=1, keepdims=True)
    probs = np.divide(scores, total, out=np.full_like(scores, 1 / classes), where=total > 0)
    return np.log((rows * probs + 1 / classes) / (rows + 1))


def keep_top(log_probs: np.ndarray, prediction: Prediction) -> np.ndarray:
    """Break ties that rounding has caused in `log_probs`, in favour of the predicted class."""
    top = np.argmax(prediction.log_probs, axis=1)
    lost = np.flatnonzero(log_probs.argmax(axis=1) != top)
    log_probs[lost, top[lost]] = np.nextafter(log_probs[lost].max(axis=1), 0)
    return log_probs


def check_classes(name: str, prediction: Prediction, *, max_value: int) -> None:
    if prediction.classes > max_value:
        raise InputError(
            f"The {name} calibrator takes at most {max_value} classes; got {prediction.classes:,}. "
            "Use temperature or vector."
        )


def check_shapes(*expected: tuple[np.ndarray, str]) -> None:
    """Require arrays to have the named axes: the same letter is the same length, never 0."""
    sizes: dict[str, int] = {}
    for array, axes in expected:
        named = [sizes.setdefault(x, n) for x, n in zip(axes, array.shape, strict=False)]
        if array.ndim != len(axes) or tuple(named) != array.shape or not array.size:
            raise InputError(f"An array of shape {array.shape} does not fit the others.")
