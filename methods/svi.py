"""Mean-field variational inference (Blundell et al., 2015), with Flipout (Wen et al., 2018)."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from shiftbench.core import devices, hash_random
from shiftbench.core.errors import check_count, check_number
from shiftbench.core.problems import BOTH
from shiftbench.datasets.dataset import Dataset, Shape
from shiftbench.methods import Method, Network, Predictor, Recipe, Samples, Trained
from shiftbench.methods.method import RandomPasses
from shiftbench.methods.networks.layers import DENSE, Layer, Layers, Mode, Operation, initial_kernel
from shiftbench.methods.objective import Batch, LossAndState, Objective, Step


@dataclasses.dataclass(frozen=True)
class SVI(Method):
    """An independent Gaussian for each kernel weight, with the prior N(0, `prior_std`²).

    Its standard deviation starts at `initial_spread` times that of the layer's initial weights.
    A `kl_weight` below 1 tempers the posterior.
    """

    problems = BOTH
    prior_std: float = 1.0
    initial_spread: float = 0.3
    kl_weight: float = 1.0
    samples: int = 32

    def __post_init__(self) -> None:
        check_number("method.prior_std", self.prior_std, above=0)
        check_number("method.initial_spread", self.initial_spread, above=0, below=100)
        check_number("method.kl_weight", self.kl_weight, min_value=0)
        check_count("method.samples", self.samples, max_value=10_000)

    def layers(self) -> Layers:
        return FlipoutLayers(self.initial_spread)

    def recipes(self, base: Recipe) -> list[Recipe]:
        objective = NegativeELBO(self.prior_std, self.kl_weight)
        return [dataclasses.replace(base, layers=self.layers(), objective=objective)]

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        return SeparatePasses.of(trained[0], self.samples)


class SeparatePasses(RandomPasses):
    """Runs the draws as an ensemble's members, since they share no layer's output."""

    def __call__(self, inputs: jax.Array) -> Samples:
        outputs = devices.map_members(lambda key: self.network(inputs, Mode(key)), self.keys)
        return self.network.samples(outputs)


@dataclasses.dataclass(frozen=True)
class NegativeELBO(Objective):
    """The mean NLL plus `kl_weight` × KL(posterior ‖ prior) / the number of training examples."""

    prior_std: float
    kl_weight: float

    def __call__(self, network: Network, state: Any, batch: Batch, step: Step) -> LossAndState:
        nll, state = super().__call__(network, state, batch, step)
        parts = jax.tree.leaves(network, is_leaf=lambda part: isinstance(part, Flipout))
        kl = sum(part.kl(self.prior_std) for part in parts if isinstance(part, Flipout))
        return nll + self.kl_weight * kl / step.examples, state


@dataclasses.dataclass(frozen=True)
class FlipoutHead(Layers):
    spread: float

    def head(self, features: int, classes: int, rngs: nnx.Rngs) -> Layer:
        return Flipout(DENSE, (features, classes), gain=1.0, spread=self.spread, rngs=rngs)


@dataclasses.dataclass(frozen=True)
class FlipoutLayers(FlipoutHead):
    def affine(self, operation: Operation, shape: Shape, rngs: nnx.Rngs) -> Layer:
        return Flipout(operation, shape, gain=2.0, spread=self.spread, rngs=rngs)


class Flipout(nnx.Module):
    """A kernel from N(mean, softplus(raw_std)²), and a plain bias.

    In training, random signs on each example's input and output channels decorrelate the batch's
    one draw. The prior takes the place of weight decay, which reaches only what is named `kernel`.
    """

    def __init__(
        self, operation: Operation, shape: Shape, *, gain: float, spread: float, rngs: nnx.Rngs
    ) -> None:
        std = spread * math.sqrt(gain / math.prod(shape[:-1]))
        self.operation = operation
        self.mean = nnx.Param(initial_kernel(shape, gain, rngs))
        self.raw_std = nnx.Param(jnp.full(shape, math.log(math.expm1(std)), jnp.float32))
        self.bias = nnx.Param(operation.initial_bias(shape[-1]))

    def std(self) -> jax.Array:
        return jax.nn.softplus(self.raw_std[...])

    def kl(self, prior_std: float) -> jax.Array:
        """KL(posterior ‖ N(0, prior_std²)), summed over the kernel."""
        mean, std = self.mean[...] / prior_std, self.std() / prior_std
        return jnp.sum((std**2 + mean**2 - 1) / 2 - jnp.log(std))

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        return self.operation.finish(self._product(x, mode), self.bias[...].astype(x.dtype))

    def _product(self, x: jax.Array, mode: Mode) -> jax.Array:
        def product(inputs: jax.Array, kernel: jax.Array) -> jax.Array:
            return self.operation.product(inputs, kernel.astype(x.dtype))

        mean = self.mean[...]
        if mode.key is None:
            return product(x, mean)
        noise = self.std() * hash_random.normal(mode.key, mean.shape)
        if not mode.training:
            return product(x, mean + noise)
        return product(x, mean) + _flip(mode.key, 1, product(_flip(mode.key, 2, x), noise))


def _flip(key: jax.Array, stream: int, x: jax.Array) -> jax.Array:
    shape = (len(x), *(1,) * (x.ndim - 2), x.shape[-1])
    return x * jnp.where(hash_random.bernoulli(key, 0.5, shape, stream), 1, -1).astype(x.dtype)
