"""GP calibration (Wenger et al., 2020): softmax(g(z₁), …, g(z_K)) for one Gaussian process g."""

import dataclasses
import itertools
from collections.abc import Callable

import numpy as np

from shiftbench.methods.calibration.logit_map import LogitMap, MapLikelihood
from shiftbench.methods.calibration.solving import WEAK_PRIOR, minimise_convex, one_blas_thread
from shiftbench.methods.predictions.categorical import Prediction

LENGTHS = (10, 2.5)
AMPLITUDES = (0.3, 3)


@dataclasses.dataclass(frozen=True)
class GaussianProcess:
    """g has the identity as its mean, and an RBF plus a broad linear kernel.

    Its posterior at the knots is Laplace's approximation, whose evidence picks the RBF's length
    and amplitude. Predictions use the posterior mean.
    """

    @one_blas_thread()
    def fit(self, prediction: Prediction, labels: np.ndarray) -> LogitMap:
        likelihood = MapLikelihood.of(prediction, labels)
        knots = likelihood.knots
        loosest = _root(knots, min(LENGTHS), max(AMPLITUDES))
        _, pilot = _posterior(likelihood, loosest, likelihood.hessian, knots)
        # The Hessian is the costly part and barely differs between kernels, so they share one.
        hessian = likelihood.hessian(pilot)
        roots = (_root(knots, *kernel) for kernel in itertools.product(LENGTHS, AMPLITUDES))
        fits = (_posterior(likelihood, root, lambda _: hessian, pilot) for root in roots)
        _, values = max(fits, key=lambda fit: fit[0])
        return LogitMap(likelihood.scale, knots, values)


def _root(knots: np.ndarray, length: float, amplitude: float) -> np.ndarray:
    """R such that, under the prior, g(knots) = knots + R u for a standard normal u."""
    kernel = amplitude**2 * np.exp(-(((knots - knots[:, None]) / length) ** 2) / 2)
    variances, vectors = np.linalg.eigh(kernel)
    return np.column_stack([vectors * np.sqrt(np.maximum(variances, 0)), knots / WEAK_PRIOR**0.5])


def _posterior(
    likelihood: MapLikelihood,
    root: np.ndarray,
    hessian: Callable[[np.ndarray], np.ndarray],
    guess: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The log evidence, and g at the knots; the search starts near the values `guess`."""
    knots = likelihood.knots

    def objective(u: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = likelihood.nll(knots + root @ u[0])
        return loss + np.sum(u**2) / 2, gradient @ root + u

    def curvature(u: np.ndarray) -> np.ndarray:
        return (root.T @ hessian(knots + root @ u[0]) @ root + np.eye(u.size))[None]

    pull = root.T @ hessian(guess)
    start = np.linalg.solve(pull @ root + np.eye(len(pull)), pull @ (guess - knots))
    u = minimise_convex("gaussian_process", objective, curvature, start[None], tolerance=1e-2)
    return -objective(u)[0] - np.linalg.slogdet(curvature(u)[0])[1] / 2, knots + root @ u[0]
