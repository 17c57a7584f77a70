"""A multilayer perceptron."""

import dataclasses
import itertools
import math

import jax
from flax import nnx

from shiftbench.datasets.dataset import Task
from shiftbench.datasets.errors import check_count, check_kind
from shiftbench.methods.layers import Apply, Chain, Layer, Layers, as_rows
from shiftbench.methods.networks.embedding import Columns


@dataclasses.dataclass(frozen=True)
class MLP:
    """ReLU layers of `widths`; the default is the MNIST one of Ovadia et al. (2019).

    Each categorical column of a table enters as `embedding` learned values.
    """

    widths: tuple[int, ...] = (200, 200)
    embedding: int = 8

    def __post_init__(self) -> None:
        check_kind("network.widths", self.widths, tuple)
        check_count("network.embedding", self.embedding, most=1_000)
        for width in self.widths:
            check_count("Each of network.widths", width, most=100_000)

    def body(self, task: Task, layers: Layers, rngs: nnx.Rngs) -> Layer:
        task.require("network=mlp", "image", "table")
        first = Columns(task, self.embedding, rngs) if task.categories else Apply(as_rows)
        size = math.prod(task.shape) + len(task.categories) * (self.embedding - 1)
        hidden = [
            Chain(layers.noise(), layers.dense(inputs, outputs, rngs), Apply(jax.nn.relu))
            for inputs, outputs in itertools.pairwise((size, *self.widths))
        ]
        return Chain(first, *hidden)
