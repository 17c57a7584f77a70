"""The one evaluator: any predictor on any test set, in batches of one shape."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import numpy as np

from shiftbench.datasets.dataset import Dataset
from shiftbench.datasets.testsets import TestSet
from shiftbench.methods import parallel
from shiftbench.methods.method import Predictor
from shiftbench.methods.prediction import Prediction

PIECE_VALUES = 2**26
"""How many pixel values of a test set are on the device at a time (256 MB)."""


class Piece(NamedTuple):
    """Batches of the test set `name`, which begin at the examples `starts`."""

    name: str
    starts: range
    batches: list[jax.Array]


@dataclasses.dataclass(frozen=True)
class Ready:
    """A predictor with the pooling of its `passes` samples: a prediction for each batch."""

    predict: Callable[[Piece], list[Prediction]]
    passes: int


@runtime_checkable
class Untraceable(Protocol):
    """A predictor that JAX cannot compile, such as another framework's model."""

    def prepare(self, batch_shape: tuple[int, ...]) -> Ready: ...


def batch_size(wanted: int | None, data: Dataset) -> int:
    """By default small enough for a CPU's cache, or large enough to fill an accelerator."""
    return min(len(data.test), wanted or (128 if parallel.on_cpu() else 2_000))


def compile_predictor(predictor: Predictor | Untraceable, batch_shape: tuple[int, ...]) -> Ready:
    """Predictors that differ only in their weights share the compilation.

    Each device gets all the weights, and an equal part of every batch.
    """
    shape = (parallel.divisible(batch_shape[0]), *batch_shape[1:])
    if isinstance(predictor, Untraceable):
        return predictor.prepare(shape)
    weights, structure = jax.tree.flatten(parallel.replicate(predictor))
    batch = parallel.scattered(shape)
    program = pooled.lower(structure, 1, weights, batch).compile()
    needed = getattr(program.memory_analysis(), "temp_size_in_bytes", 0)
    if needed > parallel.room_for_activations():
        parts = 2 ** math.ceil(math.log2(needed / parallel.room_for_activations()))
        program = pooled.lower(structure, parts, weights, batch).compile()
    passes = len(jax.eval_shape(predictor, jax.ShapeDtypeStruct(shape, np.float32))[0])
    on_batch = functools.partial(program, weights)
    return Ready(lambda piece: jax.device_get(parallel.run_each(on_batch, piece.batches)), passes)


@functools.partial(jax.jit, static_argnums=(0, 1))
def pooled(structure: Any, parts: int, weights: list[jax.Array], inputs: jax.Array) -> Prediction:
    """Each device's rows go through in `parts`, one after another, to bound the memory in use."""
    predictor = jax.tree.unflatten(structure, weights)
    return parallel.by_rows(functools.partial(_in_parts, parts), predictor, inputs)


def _in_parts(most: int, predictor: Predictor, inputs: jax.Array) -> Prediction:
    count = len(inputs)
    parts = min(most, count)
    ids = np.minimum(np.arange(count + -count % parts), count - 1).reshape(parts, -1)
    # Accelerators otherwise round the factors of products, by more than predictions may differ.
    with jax.default_matmul_precision("highest"):
        if parts == 1:
            return predictor(inputs).pool()
        each = jax.lax.map(lambda part: predictor(part).pool(), inputs[ids])
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], each)


def predict(
    predictors: Sequence[Ready], test_set: TestSet, batch_size: int
) -> list[tuple[Prediction, float]]:
    """Each predictor's prediction on the host, and the seconds that it took.

    The shifted images are made once for all predictors, outside their time, on the devices that
    use them.
    """
    size = parallel.divisible(batch_size)
    starts = range(0, len(test_set.split), size)
    per_piece = max(1, PIECE_VALUES // (size * test_set.split.inputs[0].size))
    parts: list[list[Prediction]] = [[] for _ in predictors]
    seconds = [0.0] * len(predictors)
    for first in range(0, len(starts), per_piece):
        piece = starts[first : first + per_piece]
        batches = parallel.run_each(
            lambda start: test_set.batch(start, size, parallel.by_rows), piece
        )
        for index, predictor in enumerate(predictors):
            began = time.perf_counter()
            parts[index] += predictor.predict(Piece(test_set.name, piece, batches))
            seconds[index] += time.perf_counter() - began

    unpadded = [part[0].join(part).rows(slice(len(test_set.split))) for part in parts]
    return list(zip(unpadded, seconds, strict=True))
