"""The interface of calibrators, and the one that changes nothing."""

import dataclasses
from typing import ClassVar, Protocol

import numpy as np

from shiftbench.core.problems import BOTH
from shiftbench.methods.predictions.categorical import Prediction


class Fitted(Protocol):
    """A frozen dataclass of fitted values. For regression it has `moments` instead."""

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        """The calibrated distribution [N, K]; each row depends on that example alone."""
        ...


class Calibrator(Protocol):
    """A frozen dataclass of settings."""

    def fit(self, prediction: Prediction, labels: np.ndarray) -> Fitted:
        """Fit on validation data, after members are averaged."""
        ...


@dataclasses.dataclass(frozen=True)
class Uncalibrated:
    problems: ClassVar = BOTH

    def fit(self, prediction: Prediction, labels: np.ndarray) -> "Uncalibrated":
        return self

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        return prediction.log_probs


def fitted_scalars(fitted: Fitted) -> dict[str, float]:
    """The fitted values that fit in a table, such as `temperature`."""
    return {name: value for name, value in vars(fitted).items() if isinstance(value, float)}
