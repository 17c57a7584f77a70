"""Get each epoch's examples to the devices: once if they fit, otherwise piece by piece."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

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


def feeder(split: Split, program: Recipe, members: int) -> Feeder:
    """For at most `members` recipes at a time. Whole or in pieces, the batches are the same."""
    assert split.labels is not None
    examples = split.inputs, split.labels
    steps, size = batch_shape(program, len(split))
    room = devices.room_for_data()
    resident = devices.replicate(examples) if split.inputs.nbytes <= room else None

    def pieces(recipes: Sequence[Recipe], epoch: int) -> Iterator[Piece]:
        orders = [
            np.random.default_rng([recipe.seed, recipe.member, epoch]).permutation(len(split))
            for recipe in recipes
        ]
        batches = np.array(orders, np.int32)[:, : steps * size].reshape(-1, steps, size)
        if resident:
            yield Piece(*resident, devices.replicate(batches))
            return
        together = max(1, room // 4 // (members * size * split.inputs[0].nbytes))
        for first in range(0, steps, together):
            ids = batches[:, first : first + together]
            places = np.arange(ids.size, dtype=np.int32).reshape(ids.shape)
            # The host sends each row once, and the devices pass them on to one another.
            rows = np.resize(ids, devices.divisible(ids.size))
            inputs, labels = (devices.scatter(array[rows]) for array in examples)
            yield Piece(inputs, labels, devices.replicate(places))

    return pieces
