"""How much of a device's memory training takes, by the compiler's account, and its refusal."""

import math
from typing import Any

import jax

from shiftbench.core.errors import InputError
from shiftbench.methods.training.batches import Piece
from shiftbench.methods.training.recipe import Recipe
from shiftbench.methods.training.step import State


def needed(step: jax.stages.Lowered, state: State, piece: Piece, *, resident: bool) -> float:
    """The peak bytes on each device, or infinity if the compiler itself runs out of memory."""
    try:
        use = step.compile().memory_analysis()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return math.inf
    if use is None:  # Not every backend gives an account.
        return 0
    arrays = use.argument_size_in_bytes + use.output_size_in_bytes - use.alias_size_in_bytes
    outside = _bytes_on_device(state)  # The state that training began with.
    if not resident:  # The last epoch's state, and the pieces before and after this one.
        outside += _bytes_on_device(state) + 2 * _bytes_on_device(piece)
    return float(use.temp_size_in_bytes + arrays + outside)


def refusal(program: Recipe, needs: float, limit: int) -> InputError:
    amount = f"{needs / 2**30:.3g} GB" if math.isfinite(needs) else "more"
    return InputError(
        f"Training does not fit: each device has {limit / 2**30:.3g} GB, and it needs {amount}. "
        f"Lower train.batch_size, which is {program.training.batch_size}, or use a smaller network."
    )


def _bytes_on_device(tree: Any) -> int:
    leaves = jax.tree.leaves(tree)
    return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in leaves)
