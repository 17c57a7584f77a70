"""How work shares the hardware: the cores of a CPU, and the devices of one machine."""

import dataclasses
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray
from jax.extend.core import Jaxpr, subjaxprs
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from shiftbench.core.cores import cores

Item = TypeVar("Item")
Result = TypeVar("Result")

MEMBERS, EXAMPLES = "members", "examples"

MAX_BATCHED = 32
"""How many members one batched program holds, which bounds its memory."""

MAX_CHANNELS = 320
"""How wide a convolution of members side by side may be: five ResNet-20s."""


def start() -> None:
    """Start JAX, if nothing has yet, so that it takes GPU memory only as it needs it."""
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    if name not in os.environ:
        os.environ[name] = "false"
        try:
            jax.devices()
        finally:
            del os.environ[name]


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def device_name() -> str:
    device, *others = jax.local_devices()
    name = "cpu" if on_cpu() else f"{device.platform} ({device.device_kind})"
    return f"{1 + len(others)} × {name}" if others else name


def run_each(program: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Run a compiled program on each item, and wait for the results.

    A CPU runs an item on each core, which beats splitting small operations between cores. Other
    hardware is handed them all in order, without waiting in between.
    """
    if not _threaded():
        return jax.block_until_ready([program(item) for item in items])
    pool = ThreadPoolExecutor(max(1, at_once(len(items))))
    try:
        return list(pool.map(lambda item: jax.block_until_ready(program(item)), items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # An interrupt must not wait for an epoch.


def at_once(waiting: int) -> int:
    """How many of `waiting` programs to run concurrently: one a CPU core, or else one."""
    return min(waiting, cores()) if _threaded() else 1


def compiled_to_run_once(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
    """Compile with little optimisation on a CPU, where it costs seconds to save milliseconds."""
    options: dict[str, Any] = {"xla_backend_optimization_level": 1} if on_cpu() else {}
    return lowered.compile(options)


def cohort_sizes(members: int, per_device: int) -> list[int]:
    """Divide `members` into groups that train together, with no idle device and no padding.

    A device holds at most `per_device` of them. The last few get an equal share of the devices.
    """
    allowed = [size for size in range(1, members + 1) if _per_row(size) <= per_device]
    sizes: list[int] = []
    while members:
        sizes.append(max(size for size in allowed if size <= members))
        members -= sizes[-1]
    return sizes


@dataclasses.dataclass(frozen=True)
class Layout:
    """A device mesh for a group of members: rows shard the members, columns shard each batch."""

    members: int
    batched: bool

    @classmethod
    def of(cls, members: int, per_device: int) -> "Layout":
        """Members that share a device are batched, unless they are more than `per_device`."""
        return cls(members, batched=1 < _per_row(members) <= per_device)

    @property
    def sharding(self) -> NamedSharding:
        rows = self.members // _per_row(self.members)
        return NamedSharding(_mesh(rows), PartitionSpec(MEMBERS))

    def place(self, stacked: Item) -> Item:
        return jax.device_put(stacked, self.sharding)

    def abstract(self, stacked: Item) -> Item:
        """The result of `place`, with shapes in place of arrays."""
        sharding = self.sharding
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), stacked
        )

    def map(self, function: Callable[..., Result], stacked: Any, *shared: Any) -> Result:
        """Inside a compiled program, `function(member, *shared)` along the first axis of a pytree.

        `function` is written for whole batches. The compiler splits it between a row's devices, so
        that means, such as BatchNorm's, and random draws are those of the whole batch.
        """

        def row(own: Any, shared: tuple[Any, ...]) -> Result:
            def member(one: Any) -> Result:
                return function(one, *shared)

            return jax.vmap(member)(own) if self.batched else jax.lax.map(member, own)

        results = jax.shard_map(
            row,
            mesh=self.sharding.mesh,
            in_specs=(PartitionSpec(MEMBERS), PartitionSpec()),
            out_specs=PartitionSpec(MEMBERS),
            axis_names={MEMBERS},
            check_vma=False,
        )(stacked, shared)
        return jax.lax.with_sharding_constraint(results, self.sharding)

    def take(self, rows: jax.Array, ids: jax.Array) -> jax.Array:
        """Inside `map`, `rows[ids]` split between the member's devices, evenly or not."""
        return jax.lax.with_sharding_constraint(rows[ids], PartitionSpec(EXAMPLES))


def by_rows(function: Callable[[Any, Any], Result], shared: Any, rows: Any) -> Result:
    """Inside a compiled program, `function(shared, rows)` with a part of the rows on each device.

    Their number must be `divisible`, and each row of the result must depend on its own row alone.
    """
    return jax.shard_map(
        function,
        mesh=_mesh(1),
        in_specs=(PartitionSpec(), PartitionSpec(EXAMPLES)),
        out_specs=PartitionSpec(EXAMPLES),
        check_vma=False,
    )(shared, rows)


def divisible(rows: int) -> int:
    """Round `rows` up to a multiple of the number of devices."""
    return rows + -rows % jax.local_device_count()


def replicate(tree: Item) -> Item:
    """Copy a pytree to every device."""
    return jax.device_put(tree, NamedSharding(_mesh(1), PartitionSpec()))


def scatter(rows: Any) -> jax.Array:
    """Shard a `divisible` number of rows evenly across the devices."""
    return jax.device_put(rows, _by_example())


def scattered(shape: tuple[int, ...]) -> jax.ShapeDtypeStruct:
    """The abstract float32 array, sharded as by `scatter`, for ahead-of-time compilation."""
    return jax.ShapeDtypeStruct(shape, np.float32, sharding=_by_example())


def abstract_rows(rows: Any, count: int | None = None) -> jax.ShapeDtypeStruct:
    """The abstract result of `replicate(rows)`, or of `scatter` on `count` such rows."""
    dtype = jax.dtypes.canonicalize_dtype(rows.dtype)
    if count is None:
        everywhere = NamedSharding(_mesh(1), PartitionSpec())
        return jax.ShapeDtypeStruct(rows.shape, dtype, sharding=everywhere)
    return jax.ShapeDtypeStruct((count, *rows.shape[1:]), dtype, sharding=_by_example())


def memory_limit() -> int | None:
    """How many bytes JAX may use on each device. A CPU does not say."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def room_for_data() -> int:
    """How many bytes of training data may lie on each device: a third of it, or 2 GB on a CPU."""
    return (memory_limit() or 3 * 2**31) // 3


def largest_batch(shape: tuple[int, ...]) -> int:
    """How many inputs one accelerator may shift at a time: a power of two, of up to 256 MB.

    Shifts work in several times that. An image counts as a square in colour, as some make it one.
    """
    values = max(shape[:2]) ** 2 * max(shape[2], 3) if len(shape) == 3 else math.prod(shape)
    return 2 ** max(0, (2**26 // values).bit_length() - 1)


def batch_size(wanted: int | None, examples: int, shape: tuple[int, ...]) -> int:
    """The evaluation batch size: `wanted` if given, but on accelerators no more than fits.

    By default a CPU's cores get equally many batches, of up to 2 MB or 128.
    """
    if not on_cpu():
        return min(wanted or 2_000, largest_batch(shape) * jax.local_device_count())
    if wanted:
        return wanted
    blocks = math.ceil(examples / (128 * cores()))
    max_blocks = max(1, min(32, 2**12 // math.prod(shape)))
    return 128 * math.ceil(blocks / math.ceil(blocks / max_blocks))


def room_for_activations(weights: int) -> int:
    """How many bytes a predictor's largest array may take, given those of one pass's `weights`.

    On a CPU it should stay in the cache, unless reading the weights more often would cost more.
    """
    return min(max(2**21, weights), 2**25) if on_cpu() else 2**28


def rows_that_fit(program: Jaxpr, rows: int, weights: int) -> int:
    """How many of the `rows` that `program` was traced for leave room for its largest array."""
    room = room_for_activations(weights)
    return min(rows, 2 ** max(0, math.floor(math.log2(rows * room / _largest_array(program)))))


def batches_well(function: Callable[..., Any], *arguments: Any) -> bool:
    """Whether several members should predict as one batched program.

    That gains only on an accelerator, and only for matrix products: at the batch sizes of
    prediction, one member's convolutions keep the device busy.
    """
    return not on_cpu() and "conv_general" not in str(jax.make_jaxpr(function)(*arguments))


def members_per_device(function: Callable[..., Any], *arguments: Any) -> int:
    """How many members a device should train as one batched program; `function` applies one.

    Members side by side each pay for the others' channels, so only a narrow network gains. A
    convolution that `vmap` makes a grouped one is slower than a member at a time.
    """
    if on_cpu():
        return 1
    pair = jax.tree.map(lambda x: jax.ShapeDtypeStruct((2, *x.shape), x.dtype), arguments)
    members = MAX_BATCHED
    for step in _convolutions(jax.make_jaxpr(jax.vmap(function))(*pair).jaxpr):
        if step.params["feature_group_count"] > 1 or step.params["batch_group_count"] > 1:
            return 1
        kernel, axes = step.invars[1].aval.shape, step.params["dimension_numbers"].rhs_spec[:2]
        members = min(members, 2 * MAX_CHANNELS // max(kernel[axis] for axis in axes))
    return max(1, members)


def map_members(function: Callable[[Any], Result], stacked: Any) -> Result:
    """Inside a compiled program, apply `function` along the first axis of a pytree."""
    batched = jax.vmap(function)
    return batched(stacked) if batches_well(batched, stacked) else jax.lax.map(function, stacked)


def stack(trees: Iterable[Item]) -> Item:
    """Join pytrees of one structure along a new first axis, on the host where they allow it."""

    def join(*leaves: jax.Array) -> jax.Array:
        keys = jax.dtypes.issubdtype(jax.typeof(leaves[0]).dtype, jax.dtypes.prng_key)
        return jnp.stack(leaves) if keys else jax.device_put(np.stack(leaves))

    return jax.tree.map(join, *trees)


def unstack(tree: Item) -> list[Item]:
    """Split a pytree along its first axis, on the host so that nothing is compiled."""
    leaves, structure = jax.tree.flatten(jax.device_get(tree))
    parts = [jax.tree.unflatten(structure, part) for part in zip(*leaves, strict=True)]
    return jax.device_put(parts)


def _convolutions(program: Jaxpr) -> Iterator[Any]:
    yield from (step for step in program.eqns if step.primitive is jax.lax.conv_general_dilated_p)
    for inner in subjaxprs(program):
        yield from _convolutions(inner)


def _per_row(members: int) -> int:
    """How many of a group's members share their devices."""
    return members // math.gcd(members, jax.local_device_count())


def _largest_array(program: Jaxpr) -> int:
    """The bytes of the largest array that the program makes, inside its loops and calls too."""
    made = (x.aval for step in program.eqns for x in step.outvars)
    sizes = (x.size * x.dtype.itemsize for x in made if isinstance(x, ShapedArray))
    return max([1, *sizes, *map(_largest_array, subjaxprs(program))])


def _mesh(rows: int) -> Mesh:
    return Mesh(np.array(jax.local_devices()).reshape(rows, -1), (MEMBERS, EXAMPLES))


def _by_example() -> NamedSharding:
    return NamedSharding(_mesh(1), PartitionSpec(EXAMPLES))


def _threaded() -> bool:
    """Whether threads may launch programs: several devices need them in one order."""
    return on_cpu() and jax.local_device_count() == 1
