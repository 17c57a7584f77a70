"""SWAG (Maddox et al., 2019): a Gaussian fitted to the last iterates of training."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from shiftbench.core import devices
from shiftbench.core.errors import check_count, check_number
from shiftbench.datasets.dataset import Dataset, Split, to_unit_range
from shiftbench.methods import Method, Mode, Network, Predictor, Recipe, Trained
from shiftbench.methods.ensemble import Mixture
from shiftbench.methods.method import SinglePass
from shiftbench.methods.objective import Collector, Step
from shiftbench.methods.training.batches import batch_shape

NORMALISING_BATCHES = 40
"""How many training batches give each draw its batch-norm statistics, at most."""


@dataclasses.dataclass(frozen=True)
class SWAG(Method):
    """The last `tail` of training runs at `final_rate` of the peak rate, and gives `snapshots`.

    The covariance is `scale` × (their variances + the covariance of the last `rank` of them).
    """

    final_rate: float = 0.5
    tail: float = 0.45
    snapshots: int = 40
    rank: int = 20
    scale: float = 0.5
    samples: int = 30

    def __post_init__(self) -> None:
        check_number("method.final_rate", self.final_rate, above=0, below=1)
        check_number("method.tail", self.tail, above=0, below=0.9)
        check_count("method.snapshots", self.snapshots, min_value=2, max_value=100_000)
        check_count("method.rank", self.rank, min_value=2, max_value=min(self.snapshots, 1_000))
        check_number("method.scale", self.scale, min_value=0)
        check_count("method.samples", self.samples, max_value=1_000)

    def recipes(self, base: Recipe) -> list[Recipe]:
        training = dataclasses.replace(base.training, final_rate=self.final_rate, tail=self.tail)
        collector = Snapshots(self.tail, self.snapshots, self.rank)
        return [dataclasses.replace(base, training=training, collector=collector)]

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        (fitted,) = trained
        graph, buffers = nnx.graphdef(fitted.network), nnx.state(fitted.network, nnx.Not(nnx.Param))
        networks = [
            nnx.merge(graph, draw(key, fitted.collected, self.scale), buffers)
            for key in jax.random.split(fitted.recipe.keys()[2], self.samples)
        ]
        if nnx.state(fitted.network, nnx.BatchStat):
            batches = _some_batches(fitted.recipe, data.train)
            networks = [renormalised(network, batches) for network in networks]
        return Mixture(devices.stack(SinglePass(network) for network in networks))


class Moments(NamedTuple):
    """Running statistics of the `seen` snapshots; the other fields are trees like the weights.

    `squares` sums the squared distances from the mean. `deviations` [rank, ...] holds the latest
    snapshots, each less the mean at its time.
    """

    seen: jax.Array
    mean: Any
    squares: Any
    deviations: Any


@dataclasses.dataclass(frozen=True)
class Snapshots(Collector):
    """Welford's running moments, at evenly spaced steps of the tail that end with its last."""

    tail: float
    snapshots: int
    rank: int

    def initial(self, params: nnx.State) -> Moments:
        zeros = jax.tree.map(jnp.zeros_like, params)
        rows = jax.tree.map(lambda w: jnp.zeros((self.rank, *w.shape)), params)
        return Moments(jnp.zeros((), jnp.int32), zeros, zeros, rows)

    def __call__(self, collected: Moments, params: nnx.State, step: Step) -> Moments:
        span = max(1, int(self.tail * step.total))
        count, left = min(self.snapshots, span), step.total - 1 - step.number
        due = jnp.any(left == np.arange(count) * span // count)
        old, row = collected, collected.seen % self.rank
        mean = jax.tree.map(lambda m, w: m + due * (w - m) / (old.seen + 1), old.mean, params)
        latest = jax.tree.map(jnp.subtract, params, mean)
        squares = jax.tree.map(
            lambda s, w, m, d: s + due * (w - m) * d, old.squares, params, old.mean, latest
        )
        deviations = jax.tree.map(
            lambda rows, d: rows.at[row].set(jnp.where(due, d, rows[row])), old.deviations, latest
        )
        return Moments(old.seen + due, mean, squares, deviations)


@jax.jit
def draw(key: jax.Array, moments: Moments, scale: float) -> Any:
    """Weights from N(mean, scale × (diag(variance) + DᵀD / (R − 1))), for R deviations D."""
    means, structure = jax.tree.flatten(moments.mean)
    rank = len(jax.tree.leaves(moments.deviations)[0])
    normal = jax.random.normal(key, (rank + sum(mean.size for mean in means),))
    shared, *own = jnp.split(normal, np.cumsum([rank, *(mean.size for mean in means[:-1])]))
    shared /= jnp.sqrt(jnp.clip(moments.seen, 2, rank) - 1)

    def one(mean: jax.Array, squares: jax.Array, rows: jax.Array, noise: jax.Array) -> jax.Array:
        diagonal = jnp.sqrt(squares / moments.seen) * noise.reshape(mean.shape)
        low_rank = jnp.tensordot(shared, rows, 1, precision="highest")
        return mean + jnp.sqrt(scale) * (diagonal + low_rank)

    return jax.tree.map(one, *moments[1:], jax.tree.unflatten(structure, own))


@jax.jit
def renormalised(network: Network, batches: jax.Array) -> Network:
    """Recompute the batch-norm statistics as their means over raw `batches` [M, B, ...]."""

    def absorb(index: jax.Array, so_far: Network) -> Network:
        moved = nnx.clone(so_far)
        moved(to_unit_range(batches[index]), Mode(training=True, update=1 / (index + 1)))
        return moved

    with jax.default_matmul_precision("highest"):
        return jax.lax.fori_loop(0, len(batches), absorb, network)


def _some_batches(recipe: Recipe, split: Split) -> jax.Array:
    steps, size = batch_shape(recipe, len(split))
    shape = (min(steps, NORMALISING_BATCHES), size)
    ids = np.random.default_rng([recipe.seed, recipe.member]).choice(len(split), shape, False)
    return jax.device_put(split.inputs[ids])
