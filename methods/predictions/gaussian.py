"""What predictors return in regression, and how it is pooled, on JAX and NumPy arrays alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shiftbench.datasets.dataset import Array


class Gaussian(NamedTuple):
    """`moments` [N, 2] are each example's mean and variance. Scores [N] are variances too."""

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

    def rows(self, index: slice | np.ndarray) -> "Gaussian":
        return Gaussian(self.moments[index], {k: v[index] for k, v in self.scores.items()})

    def arrays(self) -> dict[str, Array]:
        return {"moments": self.moments, **self.scores}

    def calibrated(self, fitted: Any) -> np.ndarray:
        return fitted.moments(self)

    def strata(self, targets: np.ndarray) -> tuple[np.ndarray, ...]:
        """What folds should each have their share of."""
        return (np.abs(self.errors(targets)) < 1,)

    @staticmethod
    def join(parts: Sequence["Gaussian"]) -> "Gaussian":
        scores = {name: np.concatenate([x.scores[name] for x in parts]) for name in parts[0].scores}
        return Gaussian(np.concatenate([part.moments for part in parts]), scores)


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
