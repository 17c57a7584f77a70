"""Distributions over classes, and the pooling of samples into one, on JAX and NumPy arrays."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from shiftbench.datasets.dataset import Array
from shiftbench.methods.predictions.distribution import Distribution, rename_clashes


@dataclasses.dataclass(frozen=True)
class Prediction(Distribution):
    """The predictive distribution `log_probs` [N, K], and named scores [N]: higher is less sure."""

    parameters_name: ClassVar[str] = "log_probs"
    log_probs: Array
    scores: dict[str, Array]

    @property
    def logits(self) -> Array:
        """One network's own logits; otherwise `log_probs` at the members' mean offset, if known."""
        energy = self.scores.get("energy")
        return self.log_probs if energy is None else self.log_probs - energy[:, None]

    @property
    def classes(self) -> int:
        return self.log_probs.shape[1]

    def calibrated(self, fitted: Any) -> np.ndarray:
        return fitted.log_probs(self)

    def strata(self, labels: np.ndarray) -> tuple[np.ndarray, ...]:
        return labels, self.log_probs.argmax(axis=1) == labels

    def as_output(self) -> np.ndarray:
        return np.exp(self.log_probs)


class Samples(NamedTuple):
    """Logits [S, N, K] from S members, dropout masks or views. -inf rules a class out.

    `scores` are a method's own, [S, N] or [1, N], higher where less sure; pooling averages them.
    """

    logits: Array
    scores: Mapping[str, Array] | None = None

    def pool(self) -> Prediction:
        """Average the samples' probabilities, never their logits.

        With p_s a sample's distribution and q their mean, the scores are, in nats:
        `expected_entropy`, mean H(p_s); `mutual_information`, H(q) minus that (Houlsby et al.,
        2011); `expected_kl`, the mean of KL(p_s ‖ p_t) over all S² pairs; `softmax_variance`,
        Σ_k Var_s p_sk; and `energy`, the mean of −log Σ_k exp(logit) (Liu et al., 2020).
        """
        xp = self.logits.__array_namespace__()
        members, probs, log_total = normalise(self.logits)
        expected_entropy, energy = entropy(probs, members), -log_total
        if len(members) == 1:
            log_probs, expected_entropy, energy = members[0], expected_entropy[0], energy[0]
            information = divergence = variance = xp.zeros_like(energy)
        else:
            log_probs = logsumexp(members, axis=0, divisor=len(members))
            expected_entropy, energy = xp.mean(expected_entropy, axis=0), xp.mean(energy, axis=0)
            information, divergence, variance = _disagreement(members, log_probs)
        scores = {
            "expected_entropy": expected_entropy,
            "mutual_information": information,
            "expected_kl": divergence,
            "softmax_variance": variance,
            "energy": energy,
        }
        own = {name: xp.mean(values, axis=0) for name, values in (self.scores or {}).items()}
        return Prediction(log_probs, scores | rename_clashes(own, scores, prefix="score"))


def log_softmax(logits: Array) -> Array:
    """Normalise along the last axis, at any scale or offset."""
    return normalise(logits)[0]


def logsumexp(values: Array, *, axis: int, divisor: int = 1) -> Array:
    """log(Σ exp / divisor) along `axis`; -inf where all terms are."""
    xp = values.__array_namespace__()
    top = xp.max(values, axis=axis, keepdims=True)
    total = xp.sum(xp.exp(values - xp.where(xp.isfinite(top), top, 0)), axis=axis)
    return xp.squeeze(top, axis=axis) + xp.log1p((xp.maximum(total, 1) - divisor) / divisor)


def entropy(probs: Array, log_probs: Array) -> Array:
    """-Σ p log p along the last axis, with 0 log 0 = 0."""
    xp = probs.__array_namespace__()
    if xp is not np or log_probs.min(initial=0) < -1e30:  # A scan is cheaper than a copy.
        log_probs = xp.maximum(log_probs, -1e30)
    return xp.abs(row_dot(probs, log_probs))


def row_dot(a: Array, b: Array) -> Array:
    """Σ a b along the last axis."""
    xp = a.__array_namespace__()
    # An accelerator would round einsum's factors; NumPy's saves a pass over memory.
    return np.einsum("...k,...k->...", a, b) if xp is np else xp.sum(a * b, axis=-1)


def _disagreement(members: Array, log_probs: Array) -> tuple[Array, Array, Array]:
    """Mutual information, expected KL and variance, from d = log(p_s / q).

    Each class's term is of second order in d, so the rounding of a probability near 1 does not
    drown the other classes, as it would in a difference of entropies.
    """
    xp = members.__array_namespace__()
    possible = xp.isfinite(log_probs)
    d = xp.where(possible, members - xp.where(possible, log_probs, 0), 0)
    ruled_out = xp.any(xp.isinf(d), axis=(0, 2))
    d = xp.maximum(d, -1e30)
    q, growth = xp.exp(log_probs), xp.expm1(d)
    information = row_dot(q, xp.mean(xp.exp(d) * d - growth, axis=0))
    divergence = xp.where(ruled_out, math.inf, row_dot(q, xp.mean(growth * d, axis=0)))
    return xp.maximum(information, 0), divergence, row_dot(q * q, xp.mean(growth * growth, axis=0))


def normalise(logits: Array) -> tuple[Array, Array, Array]:
    """Log probabilities, probabilities, and log Σ exp(logits)."""
    xp = logits.__array_namespace__()
    top = xp.max(logits, axis=-1, keepdims=True)
    log_probs = logits - top
    probs = xp.exp(log_probs)
    total = xp.sum(probs, axis=-1, keepdims=True)
    log_total = xp.log(total)
    log_probs -= log_total
    probs *= 1 / total
    return log_probs, probs, (top + log_total)[..., 0]
