"""How independent pieces of work share the hardware."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

Item = TypeVar("Item")
Result = TypeVar("Result")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def device_name() -> str:
    device = jax.devices()[0]
    return "cpu" if on_cpu() else f"{device.platform} ({device.device_kind})"


def run_each(program: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Run a compiled program on each item, and wait for the results.

    A CPU runs an item on each core, which beats splitting small operations between cores. An
    accelerator is handed them all without waiting in between.
    """
    if not on_cpu():
        return jax.block_until_ready([program(item) for item in items])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda item: jax.block_until_ready(program(item)), items))


def room_for_data() -> int:
    """How many bytes of training data may lie on the device: a third of it, or 2 GB on a CPU."""
    memory = jax.devices()[0].memory_stats() or {}
    return memory.get("bytes_limit", 3 * 2**31) // 3


def room_for_activations() -> int:
    """How many bytes one call of a predictor may use: about a CPU's cache, or 4 GB."""
    return 30 * 2**20 if on_cpu() else 2**32


def batches_well(function: Callable[..., Any], *arguments: Any) -> bool:
    """Whether several members should run as one batched program.

    That gains only on an accelerator, and only for matrix products: convolutions become grouped
    ones, which are slower than a member at a time.
    """
    return not on_cpu() and "conv_general" not in str(jax.make_jaxpr(function)(*arguments))


def map_members(function: Callable[[Any], Result], stacked: Any) -> Result:
    """Inside a compiled program, apply `function` along the first axis of a pytree."""
    batched = jax.vmap(function)
    return batched(stacked) if batches_well(batched, stacked) else jax.lax.map(function, stacked)


def stack(trees: Iterable[Item]) -> Item:
    """Join pytrees of one structure along a new first axis."""
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def unstack(tree: Item) -> list[Item]:
    leaves, structure = jax.tree.flatten(tree)
    return [jax.tree.unflatten(structure, parts) for parts in zip(*leaves, strict=True)]
