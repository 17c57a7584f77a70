"""Dirichlet-based GP classification (Milios et al., 2018), with the logits as its inputs."""

import dataclasses
import math
from typing import ClassVar

import numpy as np
from scipy import linalg, special
from scipy.spatial import distance

from shiftbench.core.blocks import map_blocks
from shiftbench.core.errors import check_count
from shiftbench.methods.calibration.arrays import Scale, check_classes, check_shapes, logits_of
from shiftbench.methods.calibration.solving import one_blas_thread
from shiftbench.methods.predictions.categorical import Prediction, row_dot

PSEUDO_COUNTS = (0.1, 0.01, 0.001)
LENGTHS = (0.5, 1, 2)
"""In root mean square distances between validation rows."""


@dataclasses.dataclass(frozen=True)
class DirichletGP:
    """A sparse GP regression per class on log α − v/2, with noise v = log(1 + 1/α).

    α is the one-hot label plus a pseudo-count. The marginal likelihood picks the RBF's length, and
    the NLL of the fitted rows picks the pseudo-count, as in the paper.
    """

    per_class: ClassVar = True
    inducing: int = 100
    samples: int = 64

    def __post_init__(self) -> None:
        check_count("calibrator.inducing", self.inducing, max_value=500)
        check_count("calibrator.samples", self.samples, min_value=2, max_value=10_000)

    @one_blas_thread()
    def fit(self, prediction: Prediction, labels: np.ndarray) -> "FittedDirichletGP":
        check_classes("dirichlet_gp", prediction, max_value=100)
        logits = logits_of(prediction)
        scale = Scale.of(logits)
        x = scale(logits)
        random = np.random.default_rng(0)
        points = x[random.permutation(len(x))[: self.inducing]]
        draws = random.standard_normal((self.samples // 2, x.shape[1]))
        spread = math.sqrt(2 * x.var(axis=0).sum()) or 1.0
        prior = scale, points, np.vstack([draws, -draws])
        by_length = [_regressions(x, labels, points, spread * length) for length in LENGTHS]
        best = [max(each, key=lambda fit: fit[0]) for each in zip(*by_length, strict=True)]
        fits = [FittedDirichletGP(*prior, *posterior) for _, posterior in best]

        def likelihood(fitted: FittedDirichletGP) -> float:
            def of_block(rows: slice) -> float:
                log_probs = fitted.log_probs(prediction.rows(rows))
                return log_probs[np.arange(len(log_probs)), labels[rows]].sum()

            return sum(map_blocks(of_block, len(labels), len(points)))

        return max(fits, key=likelihood)


@dataclasses.dataclass(frozen=True)
class FittedDirichletGP:
    """Class k's latent is amplitude × (features · w_k + what the inducing `points` miss).

    w_k has mean `means[k]` and covariance RᵀR for R = `roots[k]`. All rows share the same normal
    `draws` [S, K], so a prediction does not depend on its batch.
    """

    scale: Scale
    points: np.ndarray
    draws: np.ndarray
    length_and_amplitude: tuple[float, float]
    whitening: np.ndarray
    means: np.ndarray
    roots: np.ndarray

    def __post_init__(self) -> None:
        arrays = self.points, self.draws, self.whitening, self.means, self.roots
        check_shapes(*zip(arrays, ("mk", "sk", "mm", "km", "kmm"), strict=True))

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        length, amplitude = self.length_and_amplitude
        features = self.whitening @ _rbf(self.points, self.scale(logits_of(prediction)), length)
        missed = np.maximum(1 - _squared_lengths(features), 0)
        variances = np.array([_squared_lengths(root @ features) for root in self.roots])
        mean, deviation = amplitude * self.means @ features, amplitude * np.sqrt(variances + missed)
        total = sum(
            special.softmax(mean + deviation * draw[:, None], axis=0) for draw in self.draws
        )
        return np.log(total / len(self.draws)).T


Posterior = tuple[tuple[float, float], np.ndarray, np.ndarray, np.ndarray]
"""The last four fields of `FittedDirichletGP`."""


def _regressions(
    x: np.ndarray, labels: np.ndarray, points: np.ndarray, length: float
) -> list[tuple[float, Posterior]]:
    """The log evidence and the posterior for each pseudo-count.

    The evidence is Titsias's bound, without the terms that are the same for every length.
    The prior's mean is the targets' mean, and its amplitude the distance between their two values.
    """
    classes, identity = x.shape[1], np.eye(len(points))
    whitening = _inverse_root(_rbf(points, points, length) + 1e-6 * identity)
    features = whitening @ _rbf(points, x, length)
    groups = [features[:, labels == k] for k in range(classes)]
    grams = np.array([group @ group.T for group in groups])
    sums = np.array([group.sum(axis=1) for group in groups])
    missed = len(x) - _squared_lengths(features).sum()

    def regression(pseudo_count: float) -> tuple[float, Posterior]:
        alpha = np.array([1 + pseudo_count, pseudo_count])
        noise = np.log1p(1 / alpha)
        high, low = np.log(alpha) - noise / 2
        own, other = (high - low) ** 2 / noise
        precisions = identity + own * grams + other * (grams.sum(axis=0) - grams)
        pulls = (own * (classes - 1) * sums - other * (sums.sum(axis=0) - sums)) / classes
        roots = np.array([_inverse_root(precision) for precision in precisions])
        whitened = np.einsum("kij,kj->ki", roots, pulls)
        fit = np.sum(whitened**2) - missed * (own + (classes - 1) * other)
        evidence = fit / 2 + np.log(np.einsum("kii->ki", roots)).sum()
        means = np.einsum("kij,ki->kj", roots, whitened)
        return evidence, ((length, high - low), whitening, means, roots)

    return [regression(pseudo_count) for pseudo_count in PSEUDO_COUNTS]


def _squared_lengths(columns: np.ndarray) -> np.ndarray:
    return row_dot(columns.T, columns.T)


def _rbf(a: np.ndarray, b: np.ndarray, length: float) -> np.ndarray:
    return np.exp(distance.cdist(a, b, "sqeuclidean") / (-2 * length**2))


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """L⁻¹ for the Cholesky factor L."""
    return linalg.solve_triangular(np.linalg.cholesky(matrix), np.eye(len(matrix)), lower=True)
