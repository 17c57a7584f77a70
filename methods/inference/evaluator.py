"""The one evaluator: any predictor on any test set, in batches of one shape."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.core import devices
from shiftbench.datasets.dataset import Dataset
from shiftbench.datasets.testsets import TestSet
from shiftbench.methods.method import Predictor
from shiftbench.methods.predictions.distribution import Distribution

MAX_DEVICE_VALUES = 2**26
"""How many input values of a test set are on the device at a time (256 MB)."""


class Batches(NamedTuple):
    """Batches of the test set `name`, which begin at the examples `starts`."""

    name: str
    starts: range
    batches: list[jax.Array]


@dataclasses.dataclass(frozen=True)
class CompiledPredictor:
    """`predict` gives a prediction for each batch, pooled from `passes` samples."""

    predict: Callable[[Batches], list[Distribution]]
    passes: int


@runtime_checkable
class Untraceable(Protocol):
    """A predictor that JAX cannot compile, such as another framework's model."""

    def prepare(self, batch_shape: tuple[int, ...]) -> CompiledPredictor: ...


def batch_size(wanted: int | None, data: Dataset) -> int:
    return min(len(data.test), devices.batch_size(wanted, len(data.test), data.task.shape))


def compile_predictor(
    predictor: Predictor | Untraceable, batch_shape: tuple[int, ...]
) -> CompiledPredictor:
    """Compile the predictor with its pooling; those that differ only in weights share the program.

    Each device gets all the weights, and an equal part of every batch.
    """
    shape = (devices.divisible(batch_shape[0]), *batch_shape[1:])
    if isinstance(predictor, Untraceable):
        return predictor.prepare(shape)
    weights, structure = flatten(devices.replicate(predictor))
    rows, passes = rows_and_passes(predictor, shape)
    program = pooled.lower(structure, rows, weights, devices.scattered(shape)).compile()
    on_batch = functools.partial(program, weights)
    return CompiledPredictor(
        lambda group: jax.device_get(devices.run_each(on_batch, group.batches)), passes
    )


def rows_and_passes(predictor: Predictor, batch_shape: tuple[int, ...]) -> tuple[int, int]:
    """How many rows of a batch each device predicts at a time, and how many samples each gets."""
    count = batch_shape[0] // devices.divisible(1)
    own = jax.ShapeDtypeStruct((count, *batch_shape[1:]), np.float32)
    traced, samples = jax.make_jaxpr(lambda f, x: f(x), return_shape=True)(predictor, own)
    passes = len(samples[0])
    weights = sum(x.nbytes for x in jax.tree.leaves(predictor))
    return devices.rows_that_fit(traced.jaxpr, count, weights // passes), passes


def flatten(predictor: Predictor) -> tuple[list[jax.Array], tuple[Any, ...]]:
    """The weights, and the tree's structure with the class of each node.

    JAX takes the structures of two dataclasses with alike fields to be equal, so one would be
    answered with the other's compiled program.
    """
    weights, tree = jax.tree.flatten(predictor)
    nodes: list[Any] = [tree]
    for node in nodes:
        nodes += node.children()
    return weights, (tree, *(data[0] for node in nodes if (data := node.node_data())))


@functools.partial(jax.jit, static_argnums=(0, 1))
def pooled(structure: Any, rows: int, weights: list[jax.Array], inputs: jax.Array) -> Distribution:
    """Predict and pool, `rows` inputs at a time on each device, to bound the memory in use."""
    predictor = jax.tree.unflatten(structure[0], weights)
    return devices.by_rows(functools.partial(_in_parts, rows), predictor, inputs)


def _in_parts(rows: int, predictor: Predictor, inputs: jax.Array) -> Distribution:
    count, *shape = inputs.shape
    padded = jnp.pad(inputs, [(0, -count % rows), *[(0, 0)] * len(shape)], mode="edge")
    # Accelerators otherwise round the factors of products, by more than predictions may differ.
    with jax.default_matmul_precision("highest"):
        each = jax.lax.map(lambda part: predictor(part).pool(), padded.reshape(-1, rows, *shape))
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], each)


def padded_batches(test_set: TestSet, batch_size: int) -> Iterator[Batches]:
    """Make the shifted inputs on the devices, in groups of batches that all have one shape."""
    size = devices.divisible(batch_size)
    starts = range(0, len(test_set.split), size)
    per_group = max(1, MAX_DEVICE_VALUES // (size * test_set.split.inputs[0].size))
    make_batch = functools.partial(test_set.batch, size=size, spread=devices.by_rows)
    for first in range(0, len(starts), per_group):
        group = starts[first : first + per_group]
        yield Batches(test_set.name, group, devices.run_each(make_batch, group))


def predict(
    predictors: Sequence[CompiledPredictor], test_set: TestSet, batch_size: int
) -> list[tuple[Distribution, float]]:
    """Each predictor's prediction on the host, and the seconds that it took.

    The shifted inputs are made once for all predictors, and do not count towards their time.
    """
    parts: list[list[Distribution]] = [[] for _ in predictors]
    seconds = [0.0] * len(predictors)
    for group in padded_batches(test_set, batch_size):
        for index, predictor in enumerate(predictors):
            began = time.perf_counter()
            parts[index] += predictor.predict(group)
            seconds[index] += time.perf_counter() - began

    unpadded = [part[0].join(part).rows(slice(len(test_set.split))) for part in parts]
    return list(zip(unpadded, seconds, strict=True))
