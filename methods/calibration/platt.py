"""Platt scaling (Platt, 1999), and scaling-binning (Kumar et al., 2019), which bins its output."""

import dataclasses
import math
from typing import ClassVar

import numpy as np
from scipy import special

from shiftbench.core.errors import check_count
from shiftbench.methods.calibration.arrays import (
    Scale,
    by_rows,
    check_shapes,
    log_probs_of,
    mix_uniform,
)
from shiftbench.methods.calibration.curves import Steps, bin_means, equal_mass_ends, equal_mass_tops
from shiftbench.methods.calibration.linear import line_curvature, on_lines, with_line_prior
from shiftbench.methods.calibration.solving import minimise_convex
from shiftbench.methods.predictions.categorical import Prediction, log_softmax, logsumexp


@dataclasses.dataclass(frozen=True)
class Platt:
    """sigmoid(a logit(p) + b) for each class against the rest, renormalised."""

    per_class: ClassVar = True

    def fit(self, prediction: Prediction, labels: np.ndarray) -> "FittedPlatt":
        scale = Scale.of(prediction.log_probs)
        x = by_rows(lambda block: _log_odds(log_probs_of(block), scale), prediction)
        x = np.ascontiguousarray(x.T)
        lines = _sigmoids("platt", x, labels == np.arange(len(x))[:, None])
        return FittedPlatt(scale, *lines.T)


@dataclasses.dataclass(frozen=True)
class FittedPlatt:
    scale: Scale
    slopes: np.ndarray
    intercepts: np.ndarray

    def __post_init__(self) -> None:
        check_shapes((self.slopes, "k"), (self.intercepts, "k"))

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        x = _log_odds(log_probs_of(prediction), self.scale)
        return log_softmax(special.log_expit(x * self.slopes + self.intercepts))


@dataclasses.dataclass(frozen=True)
class ScalingBinning:
    """Platt-scale the confidence, then give the mean of the scaled values in its equal-mass bin.

    The other classes share the rest in their old proportions.
    """

    bins: int = 15

    def __post_init__(self) -> None:
        check_count("calibrator.bins", self.bins, max_value=10_000)

    def fit(self, prediction: Prediction, labels: np.ndarray) -> "FittedScalingBinning":
        scale = Scale.of(prediction.log_probs)
        x = by_rows(lambda block: _top_odds(log_probs_of(block), scale)[0], prediction)
        correct = prediction.log_probs.argmax(axis=1) == labels
        (line,) = _sigmoids("scaling_binning", x[None], correct[None])
        scaled = special.expit(line[0] * x + line[1])
        tops = np.unique(equal_mass_tops(np.sort(scaled), equal_mass_ends(len(x), self.bins)))
        return FittedScalingBinning(scale, tuple(line), bin_means(tops, scaled, scaled), len(x))


@dataclasses.dataclass(frozen=True)
class FittedScalingBinning:
    scale: Scale
    line: tuple[float, float]
    steps: Steps
    rows: int

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        x, top, others = _top_odds(log_probs_of(prediction), self.scale)
        confidence = self.steps(special.expit(self.line[0] * x + self.line[1]))
        probs = np.exp(log_softmax(others)) * (1 - confidence[:, None])
        probs[top] = confidence
        return mix_uniform(probs, self.rows)


def _top_odds(log_probs: np.ndarray, scale: Scale) -> tuple[np.ndarray, tuple, np.ndarray]:
    """The top class's `_log_odds` [N] and index, and the floored `log_probs` with -inf there."""
    others = scale.floored(log_probs)
    top = np.arange(len(others)), others.argmax(axis=1)
    others[top] = -np.inf
    odds = log_probs[top] - logsumexp(others, axis=1)
    return _above_chance(odds, others.shape[1], scale), top, others


def _log_odds(log_probs: np.ndarray, scale: Scale) -> np.ndarray:
    """log p/(1 − p) [N, K] above that of chance, in the scale's units; exact where p is near 1."""
    of_top, top, others = _top_odds(log_probs, scale)
    others -= logsumexp(scale.floored(log_probs), axis=1)[:, None]
    odds = _above_chance(others - np.log1p(-np.exp(others)), others.shape[1], scale)
    odds[top] = of_top
    return odds


def _above_chance(odds: np.ndarray, classes: int, scale: Scale) -> np.ndarray:
    return (odds + math.log(classes - 1)) / scale.unit


def _sigmoids(name: str, x: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """A logistic regression [K, 2] for each row of x [K, N], on Platt's smoothed targets."""
    positives = hits.sum(axis=1, keepdims=True)
    negatives = x.shape[1] - positives
    targets = np.where(hits, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def objective(lines: np.ndarray) -> tuple[float, np.ndarray]:
        odds = on_lines(lines, x)
        softplus = np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))
        loss = np.sum(softplus - targets * odds)
        return with_line_prior(loss, np.exp(odds - softplus) - targets, x, lines)

    def curvature(lines: np.ndarray) -> np.ndarray:
        return line_curvature(special.expit(on_lines(lines, x)), x)

    start = np.hstack([np.zeros_like(positives), np.log((positives + 1) / (negatives + 1))])
    return minimise_convex(name, objective, curvature, start)
