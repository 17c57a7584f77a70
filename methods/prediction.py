"""What predictors return, and how it is pooled. The same code runs on JAX and NumPy arrays."""

import math
from typing import NamedTuple

from shiftbench.datasets.dataset import Array


class Prediction(NamedTuple):
    """The predictive distribution `log_probs` [N, K], and named scores [N]: higher is less sure."""

    log_probs: Array
    scores: dict[str, Array]


class Samples(NamedTuple):
    """Logits [S, N, K] from S members, dropout masks or views. -inf rules a class out."""

    logits: Array

    def pool(self) -> Prediction:
        """Average the samples' probabilities, never their logits.

        With p_s a sample's distribution and q their mean, `expected_entropy` is mean H(p_s) and
        `mutual_information` is H(q) minus that (Houlsby et al., 2011), in nats.
        """
        xp = self.logits.__array_namespace__()
        members = log_softmax(self.logits)
        count = members.shape[0]
        expected_entropy = xp.mean(entropy(members), axis=0)
        if count == 1:
            log_probs, information = members[0], xp.zeros_like(expected_entropy)
        else:
            log_probs = logsumexp(members, axis=0) - math.log(count)
            information = xp.maximum(entropy(log_probs) - expected_entropy, 0)
        scores = {"expected_entropy": expected_entropy, "mutual_information": information}
        return Prediction(log_probs, scores)


def log_softmax(logits: Array) -> Array:
    """Normalise along the last axis, at any scale or offset."""
    xp = logits.__array_namespace__()
    centred = logits - xp.max(logits, axis=-1, keepdims=True)
    return centred - xp.log(xp.sum(xp.exp(centred), axis=-1, keepdims=True))


def logsumexp(values: Array, *, axis: int) -> Array:
    """log Σ exp along `axis`; -inf where all terms are."""
    xp = values.__array_namespace__()
    top = xp.max(values, axis=axis, keepdims=True)
    total = xp.sum(xp.exp(values - xp.where(xp.isfinite(top), top, 0)), axis=axis)
    return xp.squeeze(top, axis=axis) + xp.log(xp.maximum(total, 1))


def entropy(log_probs: Array) -> Array:
    """-Σ p log p along the last axis, with 0 log 0 = 0."""
    xp = log_probs.__array_namespace__()
    finite = xp.maximum(log_probs, xp.finfo(log_probs.dtype).min)
    return xp.abs(xp.sum(xp.exp(log_probs) * finite, axis=-1))
