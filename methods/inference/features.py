"""A pass over a split after training, for the statistics that a predictor needs."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np

from shiftbench.core import devices
from shiftbench.datasets.dataset import Shape, Split
from shiftbench.datasets.testsets import TestSet
from shiftbench.methods.inference.evaluator import padded_batches
from shiftbench.methods.networks.layers import Mode
from shiftbench.methods.networks.network import Network

Result = TypeVar("Result")

BATCH = 250


def features_of(network: Network, split: Split) -> np.ndarray:
    """The penultimate layer [N, F], with random layers at their mean."""
    return np.concatenate(list(over_split(_features, network, split)))


def over_split(
    function: Callable[[Any, jax.Array], Result], weights: Any, split: Split
) -> Iterator[Result]:
    """Yield `function(weights, inputs)` for each batch. It must give a row for each input."""
    copies = devices.replicate(weights)
    size = min(batch_size(function, weights, split.inputs.shape[1:]), len(split))
    for group in padded_batches(TestSet("pass", split), size):
        for start, batch in zip(group.starts, group.batches, strict=True):
            rows = jax.device_get(_compiled(function, copies, batch))
            yield jax.tree.map(operator.itemgetter(slice(len(split) - start)), rows)


def batch_size(function: Callable[[Any, jax.Array], Any], weights: Any, shape: Shape) -> int:
    """`BATCH`, or on accelerators fewer if the inputs or the activations are large."""
    if devices.on_cpu():
        return BATCH
    rows = min(BATCH, devices.largest_batch(shape))
    traced = jax.make_jaxpr(function)(weights, jax.ShapeDtypeStruct((rows, *shape), np.float32))
    held = sum(x.nbytes for x in jax.tree.leaves(weights))
    fitting = devices.rows_that_fit(traced.jaxpr, rows, held)
    return min(BATCH, fitting * jax.local_device_count())


@functools.partial(jax.jit, static_argnums=0)
def _compiled(
    function: Callable[[Any, jax.Array], Result], weights: Any, inputs: jax.Array
) -> Result:
    with jax.default_matmul_precision("highest"):
        return devices.by_rows(function, weights, inputs)


def _features(network: Network, inputs: jax.Array) -> jax.Array:
    return network.features(inputs, Mode())
