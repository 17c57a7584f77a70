"""Calibrators for regression. Each keeps the mean, and scales every standard deviation alike."""

import dataclasses
import math
from statistics import NormalDist
from typing import ClassVar

import numpy as np

from shiftbench.core.errors import InputError, check_number
from shiftbench.methods.predictions.gaussian import Gaussian


@dataclasses.dataclass(frozen=True)
class FittedSpread:
    std_scale: float

    def __post_init__(self) -> None:
        if not 0 < self.std_scale < math.inf:
            raise InputError(f"The validation errors would scale the spread by {self.std_scale}.")

    def moments(self, prediction: Gaussian) -> np.ndarray:
        return prediction.moments * np.array([1, self.std_scale**2])


@dataclasses.dataclass(frozen=True)
class VarianceScaling:
    """The factor of least NLL: the root mean square of (y − μ) / σ (Levi et al., 2022)."""

    problems: ClassVar = ("regression",)

    def fit(self, prediction: Gaussian, labels: np.ndarray) -> FittedSpread:
        return FittedSpread(float(np.sqrt(np.mean(prediction.errors(labels) ** 2))))


@dataclasses.dataclass(frozen=True)
class ConformalIntervals:
    """The factor that makes the central interval of `coverage` the split conformal one.

    That is μ ± qσ, with q the ⌈(n + 1) × coverage⌉-th smallest |y − μ| / σ of the n validation rows
    (Lei et al., 2018). The guarantee holds for that one interval, on exchangeable data.
    """

    problems: ClassVar = ("regression",)
    coverage: float = 0.9

    def __post_init__(self) -> None:
        check_number("calibrator.coverage", self.coverage, above=0, below=1)

    def fit(self, prediction: Gaussian, labels: np.ndarray) -> FittedSpread:
        rank = math.ceil(round((len(labels) + 1) * self.coverage, 9))
        if rank > len(labels):
            needed = math.ceil(round(self.coverage / (1 - self.coverage), 9))
            raise InputError(
                f"Conformal intervals that cover {self.coverage:g} need at least {needed} "
                f"validation rows; got {len(labels)}."
            )
        reach = np.sort(np.abs(prediction.errors(labels)))[rank - 1]
        return FittedSpread(float(reach) / NormalDist().inv_cdf((1 + self.coverage) / 2))
