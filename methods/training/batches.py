"""Get each epoch's examples to the devices: once if they fit, otherwise piece by piece."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from shiftbench.core import devices
from shiftbench.datasets.dataset import Array, Split
from shiftbench.methods.training.recipe import Recipe


class Piece(NamedTuple):
    """Examples on the devices, and each member's batches as indices into them, [M, steps, B]."""

    inputs: Array
    labels: Array
    batches: Array


Feeder = Callable[[Sequence[Recipe], int], Iterator[Piece]]
"""From recipes and an epoch's number to that epoch's pieces."""


def batch_shape(recipe: Recipe, examples: int) -> tuple[int, int]:
    """Steps in an epoch, and examples in a step. A last, smaller batch is left out."""
    size = min(recipe.training.batch_size, examples)
    return examples // size, size


def is_resident(split: Split) -> bool:
    """Whether each device holds all the examples."""
    return split.inputs.nbytes <= devices.room_for_data()


def feeder(split: Split, program: Recipe, members: int) -> Feeder:
    """For at most `members` recipes at a time. Whole or in pieces, the batches are the same."""
    assert split.labels is not None
    examples = split.inputs, split.labels
    steps, size = batch_shape(program, len(split))
    resident = devices.replicate(examples) if is_resident(split) else None
    together = _steps_in_piece(split, program, members)

    def send(ids: np.ndarray) -> Piece:
        places = np.arange(ids.size, dtype=np.int32).reshape(ids.shape)
        # The host sends each row once, and the devices pass them on to one another.
        rows = np.resize(ids, devices.divisible(ids.size))
        inputs, labels = (devices.scatter(array[rows]) for array in examples)
        return Piece(inputs, labels, devices.replicate(places))

    def pieces(recipes: Sequence[Recipe], epoch: int) -> Iterator[Piece]:
        orders = [
            np.random.default_rng([recipe.seed, recipe.member, epoch]).permutation(len(split))
            for recipe in recipes
        ]
        batches = np.array(orders, np.int32)[:, : steps * size].reshape(-1, steps, size)
        if resident:
            return iter([Piece(*resident, devices.replicate(batches))])
        return _prefetched(send, np.split(batches, range(together, steps, together), axis=1))

    return pieces


def abstract_piece(split: Split, program: Recipe, members: int) -> Piece:
    """The feeder's first piece, which is its largest, with shapes in place of arrays."""
    size = batch_shape(program, len(split))[1]
    ids = jax.ShapeDtypeStruct((members, _steps_in_piece(split, program, members), size), np.int32)
    rows = None if is_resident(split) else devices.divisible(ids.size)
    arrays: list[Any] = [devices.abstract_rows(x, rows) for x in (split.inputs, split.labels)]
    arrays.append(devices.abstract_rows(ids))
    return Piece(*arrays)


def _steps_in_piece(split: Split, program: Recipe, members: int) -> int:
    steps, size = batch_shape(program, len(split))
    if is_resident(split):
        return steps
    return max(1, devices.room_for_data() // 4 // (members * size * split.inputs[0].nbytes))


def _prefetched(send: Callable[[np.ndarray], Piece], parts: list[np.ndarray]) -> Iterator[Piece]:
    """`send` of each part. A thread reads and sends the next one while the caller trains."""
    pool = ThreadPoolExecutor(1)
    try:
        coming = pool.submit(send, parts[0])
        for part in parts[1:]:
            piece = coming.result()
            coming = pool.submit(send, part)
            yield piece
        yield coming.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
