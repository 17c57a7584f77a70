"""The parts of a training step that a method may replace: the loss, and a weight collector."""

import dataclasses
from typing import Any, NamedTuple

import jax
from flax import nnx

from shiftbench.methods.networks.layers import Mode
from shiftbench.methods.networks.network import Network
from shiftbench.methods.predictions import likelihood

LossAndState = tuple[jax.Array, Any]


class Batch(NamedTuple):
    """Inputs after augmentation, and targets [B, K]: one-hot, unless smoothed or mixed.

    In regression the targets are standardised numbers [B].
    """

    inputs: jax.Array
    targets: jax.Array


class Step(NamedTuple):
    """Where training stands: step `number` (from 0) of `total`, with `examples` training examples.

    Pass `mode` to the network; `key` is for the objective's own random draws.
    """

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

    def __call__(self, network: Network, state: Any, batch: Batch, step: Step) -> LossAndState:
        return self.nll(network(batch.inputs, step.mode), batch.targets).mean(), state

    def nll(self, outputs: jax.Array, targets: jax.Array) -> jax.Array:
        return likelihood.nll(outputs, targets)


@dataclasses.dataclass(frozen=True)
class Collector:
    """Accumulates a pytree from the weights after each step, as SWAG does. By default nothing."""

    def initial(self, params: nnx.State) -> Any:
        return ()

    def __call__(self, collected: Any, params: nnx.State, step: Step) -> Any:
        return collected
