"""GP calibration (Wenger et al., 2020): softmax(g(z₁), …, g(z_K)) for one Gaussian process g."""

import dataclasses
import itertools

import numpy as np

from shiftbench.methods.calibration.logit_map import LogitMap, MapLikelihood
from shiftbench.methods.calibration.solving import WEAK_PRIOR, minimise_convex
from shiftbench.methods.prediction import Prediction

LENGTHS = (10, 2.5)
AMPLITUDES = (0.3, 3)


@dataclasses.dataclass(frozen=True)
class GaussianProcess:
    """g has the identity as its mean, and an RBF plus a broad linear kernel.

    Its posterior at the knots is Laplace's approximation, whose evidence picks the RBF's length
    and amplitude. Predictions use the posterior mean.
    """

    def fit(self, prediction: Prediction, labels: np.ndarray) -> LogitMap:
        likelihood = MapLikelihood.of(prediction, labels)
        fits = [_posterior(likelihood, *x) for x in itertools.product(LENGTHS, AMPLITUDES)]
        _, values = max(fits, key=lambda fit: fit[0])
        return LogitMap(likelihood.scale, likelihood.knots, values)


def _posterior(
    likelihood: MapLikelihood, length: float, amplitude: float
) -> tuple[float, np.ndarray]:
    """The log evidence and g at the knots, with g = knots + root u and u standard normal."""
    knots = likelihood.knots
    kernel = amplitude**2 * np.exp(-(((knots - knots[:, None]) / length) ** 2) / 2)
    variances, vectors = np.linalg.eigh(kernel)
    root = np.column_stack([vectors * np.sqrt(np.maximum(variances, 0)), knots / WEAK_PRIOR**0.5])

    def objective(u: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = likelihood.nll(knots + root @ u[0])
        return loss + np.sum(u**2) / 2, gradient @ root + u

    def curvature(u: np.ndarray) -> np.ndarray:
        return (root.T @ likelihood.hessian(knots + root @ u[0]) @ root + np.eye(u.size))[None]

    u = minimise_convex("gaussian_process", objective, curvature, np.zeros((1, root.shape[1])))
    return -objective(u)[0] - np.linalg.slogdet(curvature(u)[0])[1] / 2, knots + root @ u[0]
