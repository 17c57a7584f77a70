"""What a method may put into the training step: a loss, and something to collect on the way."""

import dataclasses
from typing import Any, NamedTuple

import jax
from flax import nnx

from shiftbench.methods.networks.layers import Mode
from shiftbench.methods.networks.network import Network
from shiftbench.methods.predictions import likelihood


class Batch(NamedTuple):
    """Inputs after augmentation, and targets [B, K]: one-hot, unless smoothed or mixed.

    In regression the targets are standardised numbers [B].
    """

    inputs: jax.Array
    targets: jax.Array


class Step(NamedTuple):
    """Step `number`, from 0, of `total`, on a training set of `examples`. `key` is free to use."""

    mode: Mode
    key: jax.Array
    number: jax.Array
    total: int
    examples: int


@dataclasses.dataclass(frozen=True)
class Objective:
    """The negative log-likelihood. A subclass may carry a pytree, its state, between steps."""

    def initial(self) -> Any:
        return ()

    def __call__(
        self, network: Network, state: Any, batch: Batch, step: Step
    ) -> tuple[jax.Array, Any]:
        return self.nll(network(batch.inputs, step.mode), batch.targets).mean(), state

    def nll(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        return likelihood.nll(outputs, targets)


@dataclasses.dataclass(frozen=True)
class Collector:
    """Sees the weights after each step, and keeps a pytree of them. This one keeps nothing."""

    def initial(self, params: nnx.State) -> Any:
        return ()

    def __call__(self, collected: Any, params: nnx.State, step: Step) -> Any:
        return collected
