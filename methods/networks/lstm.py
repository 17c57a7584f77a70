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

State = tuple[jax.Array, jax.Array]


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
    """Runs the LSTM over token ids [N, L] and max-pools its outputs to [N, width]; 0 if empty."""

    def __init__(self, from_words: Layer, from_output: Layer, width: int) -> None:
        self.from_words, self.from_output, self.width = from_words, from_output, width

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        driven = self.from_words(x, mode.branch(0))
        start, recurring = jnp.zeros((len(x), self.width), driven.dtype), mode.branch(1)
        # A layer may update its buffers, which it can do only here, outside the loop.
        self.from_output(start, recurring)
        graph, weights = nnx.split(self.from_output)

        def read(state: State, word: jax.Array) -> tuple[State, jax.Array]:
            cell, output = state
            from_output = nnx.merge(graph, weights, copy=True)
            cell, output = _gated(cell, word + from_output(output, recurring))
            return (cell, output), output

        _, outputs = jax.lax.scan(read, (start, start), driven.swapaxes(0, 1))
        is_word = (x != PADDING).T[..., None]
        peaks = jnp.max(outputs, axis=0, where=is_word, initial=-1)
        return jnp.where(is_word.any(axis=0), peaks, 0)


@jax.checkpoint
def _gated(cell: jax.Array, gates: jax.Array) -> State:
    """The next cell and output, with a bias of 1 on the forget gate.

    As sigmoid(x) = (1 + tanh(x / 2)) / 2, one tanh serves all gates, which XLA runs faster.
    """
    terms = np.repeat([[0.5, 0.5, 0.5, 1], [0, 0.5, 0, 0]], cell.shape[1], axis=1)
    scale, shift = jnp.asarray(terms, gates.dtype)
    squashed = jnp.tanh(scale * gates + shift)
    input_gate, forget_gate, output_gate, new = jnp.split(squashed, 4, axis=1)
    cell = (1 + forget_gate) / 2 * cell + (1 + input_gate) / 2 * new
    return cell, (1 + output_gate) / 2 * jnp.tanh(cell)
