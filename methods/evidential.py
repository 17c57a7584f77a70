"""Evidential deep learning (Sensoy et al., 2018): the output is a Dirichlet distribution."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax.scipy.special import digamma, gammaln

from shiftbench.core.errors import check_choice, check_count, check_number
from shiftbench.datasets.dataset import Dataset
from shiftbench.methods import Method, Mode, Network, Predictor, Recipe, Trained
from shiftbench.methods.objective import Batch, LossAndState, Objective, Step
from shiftbench.methods.predictions.categorical import Prediction, Samples

EVIDENCE = {
    "relu": jax.nn.relu,
    "softplus": jax.nn.softplus,
    # Capped smoothly at e¹⁰, beyond which float32 cannot hold the KL's differences.
    "exp": lambda outputs: jnp.exp(10 * jnp.tanh(outputs / 10)),
}


@dataclasses.dataclass(frozen=True)
class Evidential(Method):
    """The concentrations are α = 1 + `evidence`(outputs); the score `vacuity` is K / Σα.

    The weight on evidence for wrong classes rises to `penalty` over `ramp_epochs`.
    """

    evidence: str = "exp"
    penalty: float = 0.1
    ramp_epochs: int = 10

    def __post_init__(self) -> None:
        check_choice("method.evidence", self.evidence, EVIDENCE)
        check_number("method.penalty", self.penalty, min_value=0)
        check_count("method.ramp_epochs", self.ramp_epochs, max_value=100_000)

    def recipes(self, base: Recipe) -> list[Recipe]:
        risk = SquaredRisk(self.evidence, self.penalty, self.ramp_epochs / base.training.epochs)
        return [dataclasses.replace(base, objective=risk)]

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        return DirichletPass(trained[0].network, self.evidence)


@dataclasses.dataclass(frozen=True)
class SquaredRisk(Objective):
    """E|target − p|² for p ~ Dir(α), and a KL whose weight rises over `ramp` of the steps."""

    evidence: str
    penalty: float
    ramp: float

    def __call__(self, network: Network, state: Any, batch: Batch, step: Step) -> LossAndState:
        evidence = EVIDENCE[self.evidence](network(batch.inputs, step.mode))
        alpha = 1 + evidence
        mean = alpha / alpha.sum(axis=-1, keepdims=True)
        risk = jnp.square(batch.targets - mean).sum(axis=-1) + _variance(alpha)
        weight = self.penalty * jnp.minimum(1, step.number / (self.ramp * step.total))
        return (risk + weight * kl_to_uniform(1 + (1 - batch.targets) * evidence)).mean(), state


class Dirichlets(NamedTuple):
    """An even mixture of S Dirichlets with `logits` = log α [S, N, K]; `scores` as in `Samples`."""

    logits: jax.Array
    scores: Mapping[str, jax.Array]

    def pool(self) -> Prediction:
        """The limit of `Samples.pool` over draws of p, except that `energy` is −mean log Σα.

        Each measure of spread is that between the Dirichlets' means plus that within them.
        """
        pooled = Samples(self.logits, self.scores).pool()
        log_probs, between = pooled.log_probs, pooled.scores
        alpha = jnp.exp(self.logits)
        total = alpha.sum(axis=-1, keepdims=True)
        jensen_gap = _log_minus_digamma(alpha) - _log_minus_digamma(total)  # log E p − E log p
        information = ((alpha.shape[-1] - 1) / total[..., 0]) - (alpha / total * jensen_gap).sum(-1)
        within = {
            "expected_entropy": -information,
            "mutual_information": information,
            "expected_kl": information + (jnp.exp(log_probs) * jensen_gap).sum(axis=-1),
            "softmax_variance": _variance(alpha),
        }
        added = {name: between[name] + values.mean(axis=0) for name, values in within.items()}
        return Prediction(log_probs, between | added)


class DirichletPass(struct.PyTreeNode):
    network: Network
    evidence: str = struct.field(pytree_node=False)

    def __call__(self, inputs: jax.Array) -> Dirichlets:
        alpha = 1 + EVIDENCE[self.evidence](self.network(inputs, Mode()))[None]
        return Dirichlets(jnp.log(alpha), {"vacuity": 1 / alpha.mean(axis=-1)})


def kl_to_uniform(alpha: jax.Array) -> jax.Array:
    """KL(Dir(α) ‖ Dir(1, ..., 1)): [..., K] -> [...]."""
    total = alpha.sum(axis=-1)
    each = (alpha - 1) * (digamma(alpha) - digamma(total)[..., None]) - gammaln(alpha)
    return gammaln(total) - gammaln(alpha.shape[-1]) + each.sum(axis=-1)


def _variance(alpha: jax.Array) -> jax.Array:
    """Σ_k Var p_k for p ~ Dir(α)."""
    total = alpha.sum(axis=-1, keepdims=True)
    return (alpha * (total - alpha) / (total**2 * (total + 1))).sum(axis=-1)


def _log_minus_digamma(x: jax.Array) -> jax.Array:
    """log x − ψ(x), by its asymptotic series where the two terms would cancel."""
    series = 1 / (2 * x) + 1 / (12 * x**2) - 1 / (120 * x**4)
    return jnp.where(x < 10, jnp.log(x) - digamma(x), series)
