"""A long short-term memory (Hochreiter and Schmidhuber, 1997) over a text's words."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from shiftbench.core.errors import check_count
from shiftbench.datasets.dataset import Task
from shiftbench.datasets.tabular.tokens import PADDING
from shiftbench.methods.networks.embedding import Embedding
from shiftbench.methods.networks.layers import Chain, Layer, Layers, Mode


@dataclasses.dataclass(frozen=True)
class LSTM:
    """The default sizes are those of Ovadia et al. (2019) on 20 Newsgroups."""

    embedding: int = 128
    width: int = 32

    def __post_init__(self) -> None:
        check_count("network.embedding", self.embedding, max_value=4_096)
        check_count("network.width", self.width, max_value=4_096)

    def body(self, task: Task, layers: Layers, rngs: nnx.Rngs) -> Layer:
        task.require("network=lstm", "text")
        from_words = Chain(
            Embedding(task.categories[0], self.embedding, 0.02, rngs),
            layers.noise(),
            layers.dense(self.embedding, 4 * self.width, rngs),
        )
        return Reader(from_words, layers.dense(self.width, 4 * self.width, rngs), self.width)


class Reader(nnx.Module):
    """Token ids [N, L] -> each output's largest value [N, width] over the words, if any."""

    def __init__(self, from_words: Layer, from_output: Layer, width: int) -> None:
        self.from_words, self.from_output, self.width = from_words, from_output, width

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        driven = self.from_words(x, mode.branch(0))
        start, recurring = jnp.zeros((len(x), self.width), driven.dtype), mode.branch(1)
        # A layer may update its buffers, which it can do only here, outside the loop.
        self.from_output(start, recurring)
        graph, weights = nnx.split(self.from_output)

        def read(
            state: tuple[jax.Array, jax.Array], word: jax.Array
        ) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
            cell, output = state
            cell, output = _gated(
                cell, word + nnx.merge(graph, weights, copy=True)(output, recurring)
            )
            return (cell, output), output

        _, outputs = jax.lax.scan(read, (start, start), driven.swapaxes(0, 1))
        is_word = (x != PADDING).T[..., None]
        peaks = jnp.max(outputs, axis=0, where=is_word, initial=-1)
        return jnp.where(is_word.any(axis=0), peaks, 0)


@jax.checkpoint
def _gated(cell: jax.Array, gates: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The next cell and output, with 1 added to the gate that keeps the cell.

    As sigmoid(x) = (1 + tanh(x / 2)) / 2, one tanh serves all gates, which XLA runs faster.
    """
    terms = np.repeat([[0.5, 0.5, 0.5, 1], [0, 0.5, 0, 0]], cell.shape[1], axis=1)
    scale, shift = jnp.asarray(terms, gates.dtype)
    enter, keep, show, new = jnp.split(jnp.tanh(scale * gates + shift), 4, axis=1)
    cell = (1 + keep) / 2 * cell + (1 + enter) / 2 * new
    return cell, (1 + show) / 2 * jnp.tanh(cell)
