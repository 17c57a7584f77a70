"""Layers, and the factory that builds them, which a method overrides to change any network."""

import dataclasses
from collections.abc import Callable
from typing import Protocol

import jax
import jax.numpy as jnp
from flax import nnx

from shiftbench.core import hash_random
from shiftbench.datasets.dataset import Shape
from shiftbench.methods.networks.kernels import conv_pool
from shiftbench.methods.networks.kernels.convolution import NARROW, Convolve


@dataclasses.dataclass(frozen=True)
class Mode:
    """How a forward pass runs.

    Without a key, random layers give their mean. With one they draw: anew for each example in
    training, and otherwise once for the whole batch, so that a key stands for one network and no
    prediction depends on the rest of its batch.

    Layers that hold several members' weights use those of `member`: one index, or one for each
    equal part of the batch. In training, running statistics move by the share `update`.
    """

    key: jax.Array | None = None
    training: bool = False
    dtype: str = "float32"
    member: jax.Array | int = 0
    update: jax.Array | float = 0.1

    def branch(self, index: int) -> "Mode":
        """The same mode with independent randomness."""
        key = None if self.key is None else hash_random.branch(self.key, index)
        return dataclasses.replace(self, key=key)


class Layer(Protocol):
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array: ...


@dataclasses.dataclass(frozen=True)
class Operation:
    """What a layer does with its weights: `finish(product(x, kernel), bias)`.

    `product` is linear in both, with examples on the first axis and channels on the last.
    """

    product: Callable[[jax.Array, jax.Array], jax.Array]
    finish: Callable[[jax.Array, jax.Array], jax.Array]

    def __call__(self, x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
        return self.finish(self.product(x, kernel.astype(x.dtype)), bias.astype(x.dtype))

    def initial_bias(self, outputs: int) -> jax.Array:
        return jnp.zeros(0 if self.finish is without_bias else outputs)


def without_bias(product: jax.Array, bias: jax.Array) -> jax.Array:
    return product


def _product_of_rows(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """`x @ kernel` on two axes; with more, XLA would transpose `x` for the kernel's gradient."""
    return (x.reshape(-1, len(kernel)) @ kernel).reshape(*x.shape[:-1], -1)


DENSE = Operation(_product_of_rows, jnp.add)

# Two ways to convolve, rectify and pool.
FROM_FEW_CHANNELS = Operation(conv_pool.convolve_windows, conv_pool.rectify_and_pool)
FROM_MANY_CHANNELS = Operation(Convolve(stride=1, pad=0), conv_pool.rectify_and_pool_pixels)


class Chain(nnx.Module):
    """Layers applied in turn; with none, the identity."""

    def __init__(self, *layers: Layer) -> None:
        self.layers = nnx.List(layers)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        for index, layer in enumerate(self.layers):
            x = layer(x, mode.branch(index))
        return x


class Apply(nnx.Module):
    """A function without weights as a layer."""

    def __init__(self, function: Callable[[jax.Array], jax.Array]) -> None:
        self.function = function

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        return self.function(x)


class Affine(nnx.Module):
    """An operation and a bias. The kernel [..., inputs, outputs] starts at variance gain/fan-in."""

    def __init__(self, operation: Operation, shape: Shape, *, gain: float, rngs: nnx.Rngs) -> None:
        self.operation = operation
        self.kernel = nnx.Param(initial_kernel(shape, gain, rngs))
        self.bias = nnx.Param(operation.initial_bias(shape[-1]))

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        return self.operation(x, self.kernel[...], self.bias[...])


class BatchNorm(nnx.Module):
    """Batch normalisation (Ioffe and Szegedy, 2015), by running statistics outside training."""

    def __init__(self, channels: int) -> None:
        self.scale, self.bias = nnx.Param(jnp.ones(channels)), nnx.Param(jnp.zeros(channels))
        self.mean = nnx.BatchStat(jnp.zeros(channels))
        self.variance = nnx.BatchStat(jnp.ones(channels))

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        mean, variance = self.mean[...], self.variance[...]
        if mode.training:
            exact, others = x.astype(jnp.float32), tuple(range(x.ndim - 1))
            mean = exact.mean(others)
            variance = jnp.maximum(jnp.square(exact).mean(others) - mean**2, 0)
            self.mean[...] += mode.update * (mean - self.mean[...])
            self.variance[...] += mode.update * (variance - self.variance[...])
        factor = self.scale[...] * jax.lax.rsqrt(variance + 1e-5)
        return (x * factor + (self.bias[...] - mean * factor)).astype(x.dtype)


@dataclasses.dataclass(frozen=True)
class Layers:
    """The plain layers. A method overrides `affine`, `head` or `noise` to get its own."""

    def affine(self, operation: Operation, shape: Shape, rngs: nnx.Rngs) -> Layer:
        """Any hidden layer with weights, initialised for a ReLU (He et al., 2015)."""
        return Affine(operation, shape, gain=2.0, rngs=rngs)

    def head(self, features: int, classes: int, rngs: nnx.Rngs) -> Layer:
        """The last layer, from features to logits."""
        return Chain(self.noise(), Affine(DENSE, (features, classes), gain=1.0, rngs=rngs))

    def noise(self) -> Layer:
        """The layer at each place where the architecture allows dropout: here, the identity."""
        return Chain()

    def dense(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> Layer:
        return self.affine(DENSE, (inputs, outputs), rngs)

    def norm(self, channels: int) -> Layer:
        return BatchNorm(channels)

    def conv(
        self,
        inputs: int,
        outputs: int,
        size: int,
        rngs: nnx.Rngs,
        *,
        stride: int = 1,
        padded: bool = True,
        bias: bool = True,
    ) -> Layer:
        convolve = Convolve(stride, pad=size // 2 if padded else 0)
        operation = Operation(convolve, jnp.add if bias else without_bias)
        return self.affine(operation, (size, size, inputs, outputs), rngs)

    def conv_relu_pool(self, inputs: int, outputs: int, size: int, rngs: nnx.Rngs) -> Layer:
        """An unpadded convolution with a kernel of odd `size`, a ReLU, then 2×2 max-pooling."""
        operation = FROM_FEW_CHANNELS if inputs <= NARROW else FROM_MANY_CHANNELS
        return self.affine(operation, (size, size, inputs, outputs), rngs)


def initial_kernel(shape: Shape, gain: float, rngs: nnx.Rngs) -> jax.Array:
    """Uniform, with variance gain/fan-in."""
    return nnx.initializers.variance_scaling(gain, "fan_in", "uniform")(rngs.params(), shape)


def as_rows(x: jax.Array) -> jax.Array:
    return x.reshape(len(x), -1)


def flatten(x: jax.Array) -> jax.Array:
    """[N, H, W, C] -> [N, C × H × W]: the order in memory of `FROM_FEW_CHANNELS`' outputs."""
    return x.transpose(3, 1, 2, 0).reshape(-1, len(x)).T
