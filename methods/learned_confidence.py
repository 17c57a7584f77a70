"""Learned confidence (DeVries and Taylor, 2018): an extra output estimates the confidence."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx, struct

from shiftbench.core.errors import check_number
from shiftbench.datasets.dataset import Dataset
from shiftbench.methods import Method, Network, Predictor, Recipe, Samples, Trained
from shiftbench.methods.networks.layers import Layer, Layers, Mode
from shiftbench.methods.objective import Batch, Objective, Step


@dataclasses.dataclass(frozen=True)
class LearnedConfidence(Method):
    """Training steers the mean of −log s, for a confidence s, to `budget`. The score is 1 − s."""

    budget: float = 0.3

    def __post_init__(self) -> None:
        check_number("method.budget", self.budget, above=0, below=10)

    def recipes(self, base: Recipe) -> list[Recipe]:
        return [dataclasses.replace(base, layers=ConfidenceLayers(), objective=Hints(self.budget))]

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        return WithDoubt(trained[0].network)


@dataclasses.dataclass(frozen=True)
class ConfidenceLayers(Layers):
    def head(self, features: int, classes: int, rngs: nnx.Rngs) -> Layer:
        """The extra, last output is the logit of the confidence."""
        return super().head(features, classes + 1, rngs)


@dataclasses.dataclass(frozen=True)
class Hints(Objective):
    """The NLL, of s p + (1 − s) target for a random half of the batch, plus a penalty −λ log s.

    The state is log λ; λ moves by 1% a step to bring the mean of −log s to `budget`.
    """

    budget: float

    def initial(self) -> jax.Array:
        return jnp.log(jnp.float32(0.1))

    def __call__(
        self, network: Network, state: jax.Array, batch: Batch, step: Step
    ) -> tuple[jax.Array, jax.Array]:
        outputs = network(batch.inputs, step.mode)
        log_probs, log_odds = jax.nn.log_softmax(outputs[:, :-1]), outputs[:, -1:]
        log_confidence = jax.nn.log_sigmoid(log_odds)
        hinted = jnp.logaddexp(
            log_confidence + log_probs, jax.nn.log_sigmoid(-log_odds) + jnp.log(batch.targets)
        )
        judged = jnp.where(jax.random.bernoulli(step.key, shape=log_odds.shape), hinted, log_probs)
        spent = -log_confidence.mean()
        loss = -(batch.targets * judged).sum(axis=1).mean() + jnp.exp(state) * spent
        return loss, state - jnp.where(spent < self.budget, math.log(1.01), math.log(0.99))


class WithDoubt(struct.PyTreeNode):
    network: Network

    def __call__(self, inputs: jax.Array) -> Samples:
        outputs = self.network(inputs, Mode())[None]
        return Samples(outputs[..., :-1], {"learned_doubt": jax.nn.sigmoid(-outputs[..., -1])})
