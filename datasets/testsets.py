"""Test sets: stored examples, shifted on the device batch by batch."""

import dataclasses
import functools
import operator
import zlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

import jax
import numpy as np

from shiftbench.core.errors import InputError, check_kind, check_number
from shiftbench.core.set_kinds import SetKind
from shiftbench.datasets.dataset import Dataset, Split, to_unit_range

Transform = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]
"""`(key, example, amount) -> example`, for one [H, W, C] image in [0, 1], row or text.

The amount is traced, so all severities share one compilation.
"""

Spread = Callable[[Callable[[Any, Any], jax.Array], Any, Any], jax.Array]
"""Calls `function(shared, rows)`, and may shard the rows, as `devices.by_rows` does."""


@runtime_checkable
class Shift(Protocol):
    """A frozen dataclass that gives test sets at severity 1, 2, ..., generated or stored."""

    @property
    def severities(self) -> int: ...

    def test_sets(self, name: str, data: Dataset, severities: Sequence[int]) -> list["TestSet"]:
        """Build the test sets at `severities`; raise an InputError if `data` does not suit."""


@runtime_checkable
class Withholding(Protocol):
    """A shift that keeps its test rows out of training, so its runs have networks of their own."""

    def withhold(self, data: Dataset) -> Dataset: ...

    def __hash__(self) -> int: ...


@dataclasses.dataclass(frozen=True)
class GeneratedShift:
    """A transform with its amount at severity 1, 2, ... Shifts of one `suite` may be pooled.

    `kind` is the one kind of input that the transform suits, if any.
    """

    transform: Transform
    amounts: tuple[float, ...]
    unit: str = ""
    suite: str = ""
    kind: str = ""

    def __post_init__(self) -> None:
        check_kind("A shift's transform", self.transform, Callable)
        if not (isinstance(self.amounts, tuple) and self.amounts):
            raise InputError(f"A shift's amounts must be a list of numbers; got {self.amounts!r}.")
        for amount in self.amounts:
            check_number("A shift's amount", amount)

    @property
    def severities(self) -> int:
        return len(self.amounts)

    def test_sets(self, name: str, data: Dataset, severities: Sequence[int]) -> list["TestSet"]:
        if self.kind:
            data.task.require(f"shift={name}", self.kind)
        amounts = {severity: float(self.amounts[severity - 1]) for severity in severities}
        return [
            TestSet(name, data.test, severity, amount, self.unit, self.transform, self.suite)
            for severity, amount in amounts.items()
        ]


@dataclasses.dataclass(frozen=True)
class TestSet:
    """Examples to predict: `split`, changed on the device by `transform` if there is one."""

    __test__ = False

    name: str
    split: Split
    severity: int = 0
    amount: float | None = None
    unit: str = ""
    transform: Transform | None = None
    suite: str = ""

    @property
    def kind(self) -> SetKind:
        return SetKind.of(self.name)

    def batch(self, start: int, size: int, spread: Spread = operator.call) -> jax.Array:
        """Float32 inputs [size, ...], padded with the last example so that one shape compiles.

        A shift's randomness depends on its name, the severity and the example's id alone.
        """
        ids = np.minimum(np.arange(start, start + size), len(self.split) - 1)
        stream = np.uint32(zlib.crc32(f"{self.name} {self.severity}".encode()))
        rows = self.split.inputs[ids], ids
        with jax.enable_x64(False):  # With it, random draws and rounding would give other pixels.
            return _shifted(self.transform, spread, (stream, self.amount), rows)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _shifted(transform: Transform | None, spread: Spread, shared: Any, rows: Any) -> jax.Array:
    return spread(functools.partial(_shift_rows, transform), shared, rows)


def _shift_rows(transform: Transform | None, shared: Any, rows: Any) -> jax.Array:
    (stream, amount), (stored, ids) = shared, rows
    inputs = to_unit_range(stored)
    if transform is None:
        return inputs
    keys = jax.vmap(jax.random.fold_in, in_axes=(None, 0))(jax.random.key(stream), ids)
    # Accelerators otherwise round the factors of a product, which shows in the pixels.
    with jax.default_matmul_precision("highest"):
        return jax.vmap(transform, in_axes=(0, 0, None))(keys, inputs, amount)


def shifted_sets(
    data: Dataset, shifts: dict[str, Shift], severities: Sequence[int] | None
) -> list[TestSet]:
    """Each shift at those of `severities` that it has, or at all of its own for None.

    Severity 0 stands for the clean set and adds nothing here.
    """
    max_severity = max((shift.severities for shift in shifts.values()), default=0)
    for severity in severities or ():
        if type(severity) is not int or not 0 <= severity <= max_severity:
            ranges = [f"1 to {shift.severities} for {name}" for name, shift in shifts.items()]
            valid = ", ".join(["0 for clean data", *ranges])
            raise InputError(f"Severity {severity!r} is out of range. Choose from: {valid}.")
    sets = []
    for name, shift in shifts.items():
        own = [x for x in range(1, shift.severities + 1) if severities is None or x in severities]
        sets += shift.test_sets(name, data, own)
    return sets
