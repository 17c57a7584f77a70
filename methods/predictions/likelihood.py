"""What a network's outputs mean: the logits of classes, or a Gaussian over a number."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from shiftbench.datasets.dataset import Task
from shiftbench.methods.predictions.categorical import Prediction, Samples, log_softmax
from shiftbench.methods.predictions.distribution import Distribution
from shiftbench.methods.predictions.gaussian import Gaussian, GaussianSamples

MIN_VARIANCE = 1e-6

# Registered here, because the modules that define them must load without JAX.
jax.tree_util.register_dataclass(Prediction)
jax.tree_util.register_dataclass(Gaussian)


@dataclasses.dataclass(frozen=True)
class Categorical:
    """A logit for each class."""

    distribution: ClassVar[type[Distribution]] = Prediction
    outputs: int

    def encode(self, labels: np.ndarray) -> np.ndarray:
        """The training labels as the loop takes them."""
        return labels

    def decode(self, prediction: Distribution, labels: np.ndarray) -> Distribution:
        """Undo what `encode` did to the training `labels`."""
        return prediction

    def targets(self, encoded: jax.Array, smoothing: float) -> jax.Array:
        return optax.smooth_labels(jax.nn.one_hot(encoded, self.outputs), smoothing)

    def samples(self, outputs: jax.Array) -> Samples:
        return Samples(outputs)

    def curvature(self, outputs: np.ndarray) -> np.ndarray:
        """The sum of the NLL's expected Hessians in the outputs, Σ (diag p − ppᵀ): [K, K]."""
        probs = np.exp(log_softmax(outputs))
        return np.diag(probs.sum(axis=0)) - probs.T @ probs

    def misfit(self, metrics: Mapping[str, float], labels: np.ndarray) -> float:
        """The validation error, in units of that of a network that has learnt nothing."""
        return metrics["nll"] / (1 + np.log(self.outputs))


@dataclasses.dataclass(frozen=True)
class Normal:
    """A mean, and a variance softplus(·) + 10⁻⁶ (Lakshminarayanan et al., 2017).

    Networks work on standardised targets. The scale stays on the host, in float64, so that all
    splits of a data set share one compilation.
    """

    distribution: ClassVar[type[Distribution]] = Gaussian
    outputs: int = 2

    def encode(self, labels: np.ndarray) -> np.ndarray:
        mean, std = _scale(labels)
        return ((labels - mean) / std).astype(np.float32)

    def decode(self, prediction: Distribution, labels: np.ndarray) -> Distribution:
        mean, std = _scale(labels)
        scores = {name: x.astype(np.float64) * std**2 for name, x in prediction.scores.items()}
        return Gaussian(prediction.parameters * np.array([std, std**2]) + [mean, 0], scores)

    def targets(self, encoded: jax.Array, smoothing: float) -> jax.Array:
        return encoded

    def samples(self, outputs: jax.Array) -> GaussianSamples:
        return GaussianSamples(outputs[..., 0], jax.nn.softplus(outputs[..., 1]) + MIN_VARIANCE)

    def curvature(self, outputs: np.ndarray) -> np.ndarray:
        """Σ diag(1 / v, (s / v)² / 2), for the variance v and its slope s in the output."""
        variance = np.logaddexp(0, outputs[:, 1]) + MIN_VARIANCE
        slope = np.exp(-np.logaddexp(0, -outputs[:, 1]))
        return np.diag([np.sum(1 / variance), np.sum((slope / variance) ** 2) / 2])

    def misfit(self, metrics: Mapping[str, float], labels: np.ndarray) -> float:
        return metrics["rmse"] / _scale(labels)[1]


def likelihood_of(task: Task) -> Categorical | Normal:
    return Categorical(len(task.classes)) if task.classes else Normal()


def nll(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """The NLL [B] of class probabilities [B, K] or, up to a constant, standardised numbers [B]."""
    if targets.ndim == outputs.ndim:
        return optax.softmax_cross_entropy(outputs, targets)
    mean, variance = Normal().samples(outputs)
    return (jnp.log(variance) + (targets - mean) ** 2 / variance) / 2


def _scale(labels: np.ndarray) -> tuple[float, float]:
    return float(labels.mean(dtype=np.float64)), float(labels.std(dtype=np.float64)) or 1.0
