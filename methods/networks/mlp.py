"""A multilayer perceptron."""

import dataclasses
import itertools
import math

import jax
from flax import nnx

from shiftbench.datasets.dataset import Task
from shiftbench.datasets.errors import check_count, check_kind
from shiftbench.methods.layers import Apply, Chain, Layer, Layers


@dataclasses.dataclass(frozen=True)
class MLP:
    """ReLU layers of `widths`; the default is the MNIST one of Ovadia et al. (2019)."""

    widths: tuple[int, ...] = (200, 200)

    def __post_init__(self) -> None:
        check_kind("network.widths", self.widths, tuple)
        for width in self.widths:
            check_count("Each of network.widths", width, most=100_000)

    def body(self, task: Task, layers: Layers, rngs: nnx.Rngs) -> Layer:
        hidden = [
            Chain(layers.noise(), layers.dense(inputs, outputs, rngs), Apply(jax.nn.relu))
            for inputs, outputs in itertools.pairwise((math.prod(task.shape), *self.widths))
        ]
        return Chain(Apply(_as_rows), *hidden)


def _as_rows(x: jax.Array) -> jax.Array:
    return x.reshape(len(x), -1)
