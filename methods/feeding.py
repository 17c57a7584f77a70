"""Get each epoch's examples to the device: once if they fit, otherwise piece by piece."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from shiftbench.datasets.dataset import Array, Split
from shiftbench.methods import parallel
from shiftbench.methods.recipe import Recipe


class Piece(NamedTuple):
    """Examples on the device, and each member's batches as indices into them, [M, steps, B]."""

    inputs: Array
    labels: Array
    batches: np.ndarray


def batch_shape(recipe: Recipe, examples: int) -> tuple[int, int]:
    """Steps in an epoch, and examples in a step. A last, smaller batch is left out."""
    size = min(recipe.training.batch_size, examples)
    return examples // size, size


def feeder(split: Split, recipes: Sequence[Recipe]) -> Callable[[int], Iterator[Piece]]:
    """A function from an epoch's number to its pieces. Either way gives the same batches."""
    assert split.labels is not None
    labels = split.labels
    steps, size = batch_shape(recipes[0], len(split))
    room = parallel.room_for_data()
    resident = jax.device_put((split.inputs, labels)) if split.inputs.nbytes <= room else None

    def pieces(epoch: int) -> Iterator[Piece]:
        orders = [
            np.random.default_rng([recipe.seed, recipe.member, epoch]).permutation(len(split))
            for recipe in recipes
        ]
        batches = np.array(orders, np.int32)[:, : steps * size].reshape(-1, steps, size)
        if resident:
            yield Piece(resident[0], resident[1], batches)
            return
        together = max(1, room // 4 // (len(recipes) * size * split.inputs[0].nbytes))
        for first in range(0, steps, together):
            ids = batches[:, first : first + together]
            places = np.arange(ids.size, dtype=np.int32).reshape(ids.shape)
            yield Piece(jax.device_put(split.inputs[ids.ravel()]), labels[ids.ravel()], places)

    return pieces
