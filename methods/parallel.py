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


def map_members(function: Callable[[Any], Result], stacked: Any) -> Result:
    """Inside a compiled program, apply `function` along the first axis of a pytree."""
    return jax.lax.map(function, stacked) if on_cpu() else jax.vmap(function)(stacked)


def stack(trees: Iterable[Item]) -> Item:
    """Join pytrees of one structure along a new first axis."""
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def unstack(tree: Item) -> list[Item]:
    leaves, structure = jax.tree.flatten(tree)
    return [jax.tree.unflatten(structure, parts) for parts in zip(*leaves, strict=True)]
