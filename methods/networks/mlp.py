"""A multilayer perceptron."""

import dataclasses
import itertools
import math

import jax
from flax import nnx

from shiftbench.core.errors import check_count, check_kind
from shiftbench.datasets.dataset import Task
from shiftbench.methods.networks.embedding import ColumnEmbedding
from shiftbench.methods.networks.layers import Apply, Chain, Layer, Layers, as_rows


@dataclasses.dataclass(frozen=True)
class MLP:
    """ReLU layers of `widths`; the default is the MNIST one of Ovadia et al. (2019).

    Each categorical column of a table enters as `embedding` learned values.
    """

    widths: tuple[int, ...] = (200, 200)
    embedding: int = 8

    def __post_init__(self) -> None:
        check_kind("network.widths", self.widths, tuple)
        check_count("network.embedding", self.embedding, max_value=1_000)
        for width in self.widths:
            check_count("Each of network.widths", width, max_value=100_000)

    def body(self, task: Task, layers: Layers, rngs: nnx.Rngs) -> Layer:
        task.require("network=mlp", "image", "table")
        first = ColumnEmbedding(task, self.embedding, rngs) if task.categories else Apply(as_rows)
        size = math.prod(task.shape) + len(task.categories) * (self.embedding - 1)
        hidden = [
            Chain(layers.noise(), layers.dense(inputs, outputs, rngs), Apply(jax.nn.relu))
            for inputs, outputs in itertools.pairwise((size, *self.widths))
        ]
        return Chain(first, *hidden)
