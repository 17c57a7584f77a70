"""Shifts of tables and of text. Each transform changes one row, or one text's token ids."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp

from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import Dataset, Task
from shiftbench.datasets.tabular.columns import UNSEEN
from shiftbench.datasets.tabular.tokens import FIRST_WORD, PADDING
from shiftbench.datasets.testsets import GeneratedShift, TestSet


@dataclasses.dataclass(frozen=True)
class _ForTask:
    """Binds a transform to a task. Unlike partials, equal ones share a compilation."""

    change: Callable[[jax.Array, jax.Array, jax.Array, Task], jax.Array]
    task: Task

    def __call__(self, key: jax.Array, inputs: jax.Array, amount: jax.Array) -> jax.Array:
        return self.change(key, inputs, amount, self.task)


@dataclasses.dataclass(frozen=True)
class Perturbation:
    """A shift of rows or token ids, whose `amounts` are probabilities unless it has a `unit`."""

    amounts: tuple[float, ...]
    unit: ClassVar[str] = ""
    needs: ClassVar[str] = "text"

    def __post_init__(self) -> None:
        GeneratedShift(self.change, self.amounts)  # type: ignore[arg-type]
        if min(self.amounts) < 0 or (not self.unit and max(self.amounts) > 1):
            wanted = "at least 0" if self.unit else "probabilities from 0 to 1"
            raise InputError(f"The shift's amounts must be {wanted}; got {list(self.amounts)}.")

    @property
    def severities(self) -> int:
        return len(self.amounts)

    def suits(self, task: Task) -> bool:
        return task.kind == "text"

    @staticmethod
    def change(key: jax.Array, inputs: jax.Array, amount: jax.Array, task: Task) -> jax.Array:
        raise NotImplementedError

    def test_sets(self, name: str, data: Dataset, severities: Sequence[int]) -> list[TestSet]:
        if not self.suits(data.task):
            raise InputError(f"shift={name} needs {self.needs}; this data is {data.task.summary}.")
        shift = GeneratedShift(_ForTask(self.change, data.task), self.amounts, self.unit)
        return shift.test_sets(name, data, severities)


class FeatureNoise(Perturbation):
    """Gaussian noise on each number, in standard deviations of its training column."""

    unit, needs = "σ", "a table with numeric columns"

    def suits(self, task: Task) -> bool:
        return task.numbers > 0

    @staticmethod
    def change(key: jax.Array, inputs: jax.Array, amount: jax.Array, task: Task) -> jax.Array:
        noise = amount * jax.random.normal(key, (task.numbers,))
        return inputs + jnp.pad(noise, (0, len(inputs) - task.numbers))


class UnseenCategories(Perturbation):
    """Each category independently becomes one that training never saw (Ovadia et al., 2019)."""

    needs = "a table with categorical columns"

    def suits(self, task: Task) -> bool:
        return task.kind == "table" and bool(task.categories)

    @staticmethod
    def change(key: jax.Array, inputs: jax.Array, amount: jax.Array, task: Task) -> jax.Array:
        is_code = jnp.arange(len(inputs)) >= task.numbers
        return jnp.where(is_code & jax.random.bernoulli(key, amount, inputs.shape), UNSEEN, inputs)


class DroppedWords(Perturbation):
    """Each word is left out independently, and the others close up."""

    @staticmethod
    def change(key: jax.Array, inputs: jax.Array, amount: jax.Array, task: Task) -> jax.Array:
        kept = jnp.where(jax.random.bernoulli(key, amount, inputs.shape), PADDING, inputs)
        return kept[jnp.argsort(kept == PADDING, stable=True)]


class ReplacedWords(Perturbation):
    """Each word independently becomes a uniform draw from the vocabulary."""

    @staticmethod
    def change(key: jax.Array, inputs: jax.Array, amount: jax.Array, task: Task) -> jax.Array:
        choice_key, word_key = jax.random.split(key)
        chosen = jax.random.bernoulli(choice_key, amount, inputs.shape) & (inputs != PADDING)
        others = jax.random.randint(word_key, inputs.shape, FIRST_WORD, task.categories[0])
        return jnp.where(chosen, others, inputs)


@dataclasses.dataclass(frozen=True)
class NaturalShift:
    """A test set for each of `dataset.shift_values`, whose rows no other split has.

    They have no scale of severity, so no choice of severities leaves them out.
    """

    severities = 1

    def test_sets(self, name: str, data: Dataset, severities: Sequence[int]) -> list[TestSet]:
        if not data.natural:
            raise InputError(
                f"shift={name} needs a table with dataset.shift_column and dataset.shift_values."
            )
        return [TestSet(f"{name}/{value}", split, 1) for value, split in data.natural.items()]
