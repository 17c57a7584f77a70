"""The interface of calibrators, and the one that changes nothing."""

import dataclasses
from typing import ClassVar, Protocol, TypeVar

import numpy as np

from shiftbench.core.problems import BOTH
from shiftbench.methods.predictions.categorical import Prediction
from shiftbench.methods.predictions.distribution import Distribution
from shiftbench.methods.predictions.gaussian import Gaussian

Input = TypeVar("Input", bound=Distribution, contravariant=True)


class FittedForClasses(Protocol):
    def log_probs(self, prediction: Prediction) -> np.ndarray:
        """The calibrated distribution [N, K]."""
        ...


class FittedForRegression(Protocol):
    def moments(self, prediction: Gaussian) -> np.ndarray:
        """The calibrated means and variances [N, 2]."""
        ...


Fitted = FittedForClasses | FittedForRegression
"""A frozen dataclass of fitted values. Each row of its output depends on that example alone."""


class Calibrator(Protocol[Input]):
    """A frozen dataclass of settings. It gets the predictions of the `problems` that it lists.

    One that fits values for each class sets `per_class`, and is not recommended where the
    validation data lacks a class.
    """

    def fit(self, prediction: Input, labels: np.ndarray) -> Fitted:
        """Fit on validation data, after members are averaged."""
        ...


@dataclasses.dataclass(frozen=True)
class Uncalibrated:
    problems: ClassVar = BOTH

    def fit(self, prediction: Distribution, labels: np.ndarray) -> "Uncalibrated":
        return self

    def log_probs(self, prediction: Distribution) -> np.ndarray:
        return prediction.parameters

    moments = log_probs


def fitted_scalars(fitted: Fitted) -> dict[str, float]:
    """The fitted values that are single numbers, such as `temperature`."""
    return {name: value for name, value in vars(fitted).items() if isinstance(value, float)}
