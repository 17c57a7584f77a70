"""A pass over a split after training, for the statistics that a predictor needs."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np

from shiftbench.core import devices
from shiftbench.datasets.dataset import Split
from shiftbench.datasets.testsets import TestSet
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
    """`function(weights, inputs)` batch by batch, compiled once; it gives a row for each input."""
    size, inputs = devices.divisible(min(BATCH, len(split))), TestSet("pass", split)
    copies = devices.replicate(weights)
    for start in range(0, len(split), size):
        batch = inputs.batch(start, size, devices.by_rows)
        rows = jax.device_get(_compiled(function, copies, batch))
        yield jax.tree.map(operator.itemgetter(slice(len(split) - start)), rows)


@functools.partial(jax.jit, static_argnums=0)
def _compiled(
    function: Callable[[Any, jax.Array], Result], weights: Any, inputs: jax.Array
) -> Result:
    with jax.default_matmul_precision("highest"):
        return devices.by_rows(function, weights, inputs)


def _features(network: Network, inputs: jax.Array) -> jax.Array:
    return network.features(inputs, Mode())
