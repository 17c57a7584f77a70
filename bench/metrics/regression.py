"""What happened on each example of a regression, and the metrics of that, in the target's units."""

import dataclasses
import math
from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from shiftbench.methods.predictions.gaussian import Gaussian

PERCENTS = (50, 90, 95)
"""The central intervals whose coverage and width every row has."""

LEVELS = np.arange(1, 100) / 100
QUANTILES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])


@dataclasses.dataclass(frozen=True)
class Residuals:
    """Arrays [N], with `predicted` the mean. An OOD set has no labels."""

    predicted: np.ndarray
    std: np.ndarray
    scores: dict[str, np.ndarray]
    labels: np.ndarray | None = None

    @classmethod
    def of(cls, prediction: Gaussian, labels: np.ndarray | None) -> "Residuals":
        return cls(prediction.mean, np.sqrt(prediction.variance), prediction.scores, labels)

    @property
    def errors(self) -> np.ndarray:
        """(target − mean) / standard deviation."""
        assert self.labels is not None
        return (self.labels - self.predicted) / self.std

    @property
    def nll(self) -> np.ndarray:
        return np.log(self.std) + (math.log(2 * math.pi) + self.errors**2) / 2

    @property
    def crps(self) -> np.ndarray:
        """∫ (F(t) − [t ≥ y])² dt, in closed form for a Gaussian F (Gneiting and Raftery, 2007)."""
        from scipy.special import erf

        z = self.errors
        twice_density = math.sqrt(2 / math.pi) * np.exp(-(z**2) / 2)
        return self.std * (z * erf(z / math.sqrt(2)) + twice_density - 1 / math.sqrt(math.pi))

    @property
    def uncertainties(self) -> dict[str, np.ndarray]:
        return {"entropy": np.log(self.std) + math.log(2 * math.pi * math.e) / 2, **self.scores}

    def below_quantiles(self) -> np.ndarray:
        """The share of targets at or below their predicted quantile, at each of `LEVELS`."""
        return np.searchsorted(np.sort(self.errors), QUANTILES, side="right") / len(self.std)

    def coverage(self, level: float) -> float:
        """The share of targets within their central interval, its ends included."""
        return float(np.mean(np.abs(self.errors) <= _half_width(level) * (1 + 1e-12)))

    def quantile_error(self) -> float:
        """The mean distance of the calibration curve (Kuleshov et al., 2018) from the diagonal."""
        return float(np.abs(self.below_quantiles() - LEVELS).mean())

    def summary(self) -> dict[str, float]:
        metrics = {}
        if self.labels is not None:
            metrics = {
                "rmse": np.sqrt(np.mean((self.labels - self.predicted) ** 2)),
                "nll": self.nll.mean(),
                "crps": self.crps.mean(),
                "quantile_error": self.quantile_error(),
                **{f"coverage_{x}": self.coverage(x / 100) for x in PERCENTS},
            }
        metrics |= {f"width_{x}": 2 * _half_width(x / 100) * self.std.mean() for x in PERCENTS}
        metrics |= {name: values.mean() for name, values in self.scores.items()}
        return {name: float(value) for name, value in metrics.items()}

    def arrays(self) -> dict[str, np.ndarray]:
        scored = {} if self.labels is None else {"labels": self.labels, "nll": self.nll}
        return {"predicted": self.predicted, "std": self.std, **scored, **self.scores}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Residuals":
        scores = {name: values for name, values in arrays.items() if name.endswith("_variance")}
        return cls(arrays["predicted"], arrays["std"], scores, arrays.get("labels"))


def _half_width(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)
