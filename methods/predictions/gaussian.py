"""Gaussians over a number, and the pooling of samples into one, on JAX and NumPy arrays."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import numpy as np

from shiftbench.datasets.dataset import Array
from shiftbench.methods.predictions.distribution import Distribution


@dataclasses.dataclass(frozen=True)
class Gaussian(Distribution):
    """`moments` [N, 2] are each example's mean and variance. Scores [N] are variances too."""

    parameters_name: ClassVar[str] = "moments"
    moments: Array
    scores: dict[str, Array]

    @property
    def mean(self) -> Array:
        return self.moments[:, 0]

    @property
    def variance(self) -> Array:
        return self.moments[:, 1]

    def errors(self, targets: np.ndarray) -> np.ndarray:
        """(target − mean) / standard deviation, [N]."""
        return (targets - self.mean) / np.sqrt(self.variance)

    @property
    def classes(self) -> int:
        return 0

    def calibrated(self, fitted: Any) -> np.ndarray:
        return fitted.moments(self)

    def strata(self, targets: np.ndarray) -> tuple[np.ndarray, ...]:
        return (np.abs(self.errors(targets)) < 1,)

    def as_output(self) -> np.ndarray:
        return np.stack([self.mean, np.sqrt(self.variance)])


class GaussianSamples(NamedTuple):
    """Means and variances [S, N] from S members, dropout masks or draws of the weights."""

    means: Array
    variances: Array

    def pool(self) -> Gaussian:
        """One Gaussian with the mixture's mean and variance (Lakshminarayanan et al., 2017).

        That variance is the sum of `aleatoric_variance`, the mean of the samples' variances, and
        `epistemic_variance`, the variance of their means.
        """
        xp = self.means.__array_namespace__()
        aleatoric, epistemic = xp.mean(self.variances, axis=0), xp.var(self.means, axis=0)
        moments = xp.stack([xp.mean(self.means, axis=0), aleatoric + epistemic], axis=1)
        return Gaussian(moments, {"aleatoric_variance": aleatoric, "epistemic_variance": epistemic})
