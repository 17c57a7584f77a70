"""Embeddings of categories and tokens. `Layers` does not build them, so no method alters them."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from shiftbench.datasets.dataset import Task
from shiftbench.methods.networks.layers import Mode


class Embedding(nnx.Module):
    """Codes [...], which may be whole floats, -> vectors [..., size] from N(0, spread²)."""

    def __init__(self, count: int, size: int, spread: float, rngs: nnx.Rngs) -> None:
        self.vectors = nnx.Param(spread * jax.random.normal(rngs.params(), (count, size)))

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        return self.vectors[...][x.astype(jnp.int32)].astype(mode.dtype)


class ColumnEmbedding(nnx.Module):
    """A table's rows -> its numbers, then `size` values for each categorical column."""

    def __init__(self, task: Task, size: int, rngs: nnx.Rngs) -> None:
        self.task = task
        self.embedding = Embedding(sum(task.categories), size, size**-0.5, rngs)

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        numbers, codes = jnp.split(x, [self.task.numbers], axis=1)
        firsts = np.cumsum((0, *self.task.categories[:-1]))
        vectors = self.embedding(codes.astype(jnp.int32) + firsts, mode)
        return jnp.hstack([numbers.astype(mode.dtype), vectors.reshape(len(x), -1)])
