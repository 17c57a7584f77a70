"""Vector and matrix scaling (Guo et al., 2017), and Dirichlet calibration (Kull et al., 2019)."""

import dataclasses
import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy import special

from shiftbench.core.errors import InputError, check_count, check_number
from shiftbench.methods.calibration.arrays import (
    Scale,
    check_classes,
    check_shapes,
    log_probs_of,
    logits_of,
)
from shiftbench.methods.calibration.solving import (
    WEAK_PRIOR,
    minimise_convex,
    one_blas_thread,
    softmax_nll,
)
from shiftbench.methods.predictions.categorical import Prediction, log_softmax, row_dot

MAX_CLASSES = 100


@dataclasses.dataclass(frozen=True)
class Vector:
    """softmax(w ∘ z + b) of the logits z."""

    per_class: ClassVar = True

    def fit(self, prediction: Prediction, labels: np.ndarray) -> "FittedVector":
        logits = logits_of(prediction)
        scale = Scale.of(logits)
        x = np.ascontiguousarray(scale(logits).T)

        def objective(lines: np.ndarray) -> tuple[float, np.ndarray]:
            return with_line_prior(*softmax_nll(on_lines(lines, x), labels), x, lines)

        def curvature(lines: np.ndarray) -> np.ndarray:
            return line_curvature(special.softmax(on_lines(lines, x), axis=0), x)

        lines = minimise_convex("vector", objective, curvature, np.tile([1.0, 0], (len(x), 1)))
        return FittedVector(scale, *lines.T)


@dataclasses.dataclass(frozen=True)
class FittedVector:
    scale: Scale
    weights: np.ndarray
    biases: np.ndarray

    def __post_init__(self) -> None:
        check_shapes((self.weights, "k"), (self.biases, "k"))

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        return log_softmax(self.scale(logits_of(prediction)) * self.weights + self.biases)


@dataclasses.dataclass(frozen=True)
class Matrix:
    """softmax(W z + b) of the logits z."""

    per_class: ClassVar = True

    def fit(self, prediction: Prediction, labels: np.ndarray) -> "FittedMatrix":
        check_classes("matrix", prediction, max_value=MAX_CLASSES)
        logits = logits_of(prediction)
        scale = Scale.of(logits)
        x = _with_ones(scale(logits))
        start = np.eye(len(x) - 1, len(x))
        fitted = _regress("matrix", x, labels, np.zeros_like(start), start)
        return FittedMatrix(scale, fitted[:, :-1], fitted[:, -1])


@dataclasses.dataclass(frozen=True)
class FittedMatrix:
    scale: Scale
    weights: np.ndarray
    biases: np.ndarray

    def __post_init__(self) -> None:
        check_shapes((self.weights, "kk"), (self.biases, "k"))

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        return log_softmax(self.scale(logits_of(prediction)) @ self.weights.T + self.biases)


@dataclasses.dataclass(frozen=True)
class Dirichlet:
    """softmax(W log p + b), by mean NLL + λ mean(off-diagonal W²) + μ mean(b²).

    Cross-validation picks λ from `strengths` with μ at their largest, and then μ. Each search runs
    from strong to weak and ends when the held-out NLL is 2% above its least.
    """

    per_class: ClassVar = True
    strengths: Sequence[float] = (1e7, 1e6, 1e5, 1e4, 1000, 100, 10, 1, 0.1, 0.01, 0.001)
    folds: int = 3

    def __post_init__(self) -> None:
        check_count("calibrator.folds", self.folds, min_value=2, max_value=20)
        if not (isinstance(self.strengths, Sequence) and self.strengths):
            raise InputError("calibrator.strengths must be a list of numbers.")
        for strength in self.strengths:
            check_number("calibrator.strengths", strength, min_value=0)

    @one_blas_thread()
    def fit(self, prediction: Prediction, labels: np.ndarray) -> "FittedDirichlet":
        check_classes("dirichlet", prediction, max_value=MAX_CLASSES)
        if len(labels) < self.folds:
            raise InputError(f"The dirichlet calibrator needs {self.folds} validation rows.")
        log_probs = log_probs_of(prediction)
        scale = Scale.of(log_probs)
        x = _with_ones(scale(log_probs))
        off_diagonal, bias, start = self._cross_validate(x, labels)
        fitted = _regress("dirichlet", x, labels, _odir(x, off_diagonal, bias), start)
        matrix = FittedMatrix(scale, fitted[:, :-1], fitted[:, -1])
        return FittedDirichlet(matrix, float(off_diagonal), float(bias))

    def _cross_validate(self, x: np.ndarray, labels: np.ndarray) -> tuple[float, float, np.ndarray]:
        """λ, μ, and the folds' mean solution. Each class's rows are dealt to the folds in turn."""
        fold = np.argsort(np.argsort(labels, kind="stable")) % self.folds
        strengths = sorted(self.strengths, reverse=True)
        best, min_loss = [strengths[0]] * 2, math.inf
        solutions = [np.eye(len(x) - 1, len(x))] * self.folds
        for which, candidates in enumerate((strengths, strengths[1:])):
            for strength in candidates:
                trial = best.copy()
                trial[which] = strength
                loss, fits = 0.0, []
                for index, start in enumerate(solutions):
                    held = fold == index
                    seen = np.ascontiguousarray(x[:, ~held])
                    penalty = _odir(seen, *trial)
                    fits.append(_regress("dirichlet", seen, labels[~held], penalty, start, 1e-2))
                    loss += softmax_nll(fits[-1] @ x[:, held], labels[held])[0]
                if loss > 1.02 * min_loss:
                    break
                if loss < min_loss:
                    best, min_loss, solutions = trial, loss, fits
        return best[0], best[1], np.mean(solutions, axis=0)


@dataclasses.dataclass(frozen=True)
class FittedDirichlet:
    matrix: FittedMatrix
    odir_lambda: float
    odir_mu: float

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        return self.matrix.log_probs(Prediction(prediction.log_probs, {}))


def on_lines(lines: np.ndarray, x: np.ndarray) -> np.ndarray:
    """slope × x + intercept, for each of the `lines` [K, 2] and its row of x [K, N]."""
    values = x * lines[:, :1]
    values += lines[:, 1:]
    return values


def with_line_prior(
    loss: float, slope: np.ndarray, x: np.ndarray, lines: np.ndarray
) -> tuple[float, np.ndarray]:
    """The loss with the weak prior, and its gradient [K, 2] from the `slope` of `on_lines`."""
    gradient = np.stack([row_dot(slope, x), slope.sum(axis=1)], axis=1)
    return loss + WEAK_PRIOR * np.sum(lines**2) / 2, gradient + WEAK_PRIOR * lines


def line_curvature(probs: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The Hessian's blocks [K, 2, 2] where the lines give `probs` [K, N]."""
    weights = probs * (1 - probs)
    mixed = row_dot(weights, x)
    blocks = np.array([[row_dot(weights * x, x), mixed], [mixed, weights.sum(axis=1)]])
    return blocks.T + WEAK_PRIOR * np.eye(2)


def _with_ones(features: np.ndarray) -> np.ndarray:
    """[N, K] -> [K + 1, N]."""
    return np.ascontiguousarray(np.vstack([features.T, np.ones(len(features))]))


def _odir(x: np.ndarray, off_diagonal: float, bias: float) -> np.ndarray:
    """The penalty as a precision [K, K + 1] of each parameter, beside the summed NLL."""
    classes, rows = len(x) - 1, x.shape[1]
    penalty = (1 - np.eye(classes, classes + 1)) * off_diagonal / (classes - 1)
    penalty[:, -1] = bias
    return 2 * rows * penalty / classes


def _regress(
    name: str,
    x: np.ndarray,
    labels: np.ndarray,
    penalty: np.ndarray,
    start: np.ndarray,
    tolerance: float = 1e-3,
) -> np.ndarray:
    """Multinomial regression on x [D, N], with a ridge `penalty` [K, D] on each weight."""
    precision = penalty + WEAK_PRIOR

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = softmax_nll(weights @ x, labels)
        return loss + np.sum(precision * weights**2) / 2, slope @ x.T + precision * weights

    def curvature(weights: np.ndarray) -> np.ndarray:
        classes = zip(special.softmax(weights @ x, axis=0), precision, strict=True)
        return np.array([(x * (p * (1 - p))) @ x.T + np.diag(ridge) for p, ridge in classes])

    return minimise_convex(name, objective, curvature, start, tolerance=tolerance)
