"""What an uncertainty method is: the networks that it needs, and how it predicts with them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

import jax
from flax import struct

from shiftbench.core import devices
from shiftbench.core.errors import check_kind
from shiftbench.core.problems import BOTH, Problem, check_suits
from shiftbench.datasets.dataset import Dataset, Task
from shiftbench.methods.networks.layers import Mode
from shiftbench.methods.networks.network import Network
from shiftbench.methods.predictions.categorical import Samples
from shiftbench.methods.training.loop import Trained
from shiftbench.methods.training.recipe import Recipe


class Predictor(Protocol):
    """A pytree of weights that maps inputs [N, ...] to samples, under `jit`.

    Images come in [0, 1]. Samples are a named tuple of arrays [S, N, ...] with a `pool()`.
    """

    def __call__(self, inputs: jax.Array) -> Any: ...


@dataclasses.dataclass(frozen=True)
class Method:
    """One plain network and one pass. A method overrides what makes it different.

    Methods never train: they name recipes, which the runner answers from the cache or trains
    together with those of other methods and seeds.
    """

    problems: ClassVar[tuple[Problem, ...]] = ("classification",)

    def check(self, task: Task) -> None:
        """Raise `Unsuitable`, before any training, if the method does not apply to `task`."""
        check_suits(f"The method {type(self).__name__}", self, task.problem)

    def recipes(self, base: Recipe) -> list[Recipe]:
        return [base]

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        """Build the predictor from `trained`, which has a network for each of `recipes`."""
        return SinglePass(trained[0].network)


class Wrapper(Method):
    """A method that builds on another, whose dataclass field `base` a subclass declares."""

    problems = BOTH
    base: Method

    def __post_init__(self) -> None:
        check_kind("method.base", self.base, Method)

    def check(self, task: Task) -> None:
        super().check(task)
        self.base.check(task)

    def recipes(self, base: Recipe) -> list[Recipe]:
        return self.base.recipes(base)


class SinglePass(struct.PyTreeNode):
    network: Network

    def __call__(self, inputs: jax.Array) -> Samples:
        return self.network.samples(self.network(inputs, Mode())[None])


class RandomPasses(struct.PyTreeNode):
    """A stochastic forward pass for each of `keys` [S], as in Monte Carlo dropout."""

    network: Network
    keys: jax.Array

    @classmethod
    def of(cls, trained: Trained, samples: int) -> "RandomPasses":
        return cls(trained.network, jax.random.split(trained.recipe.keys()[2], samples))

    def __call__(self, inputs: jax.Array) -> Samples:
        def one(key: jax.Array) -> jax.Array:
            return self.network(inputs, Mode(key))

        # Only the key is mapped, so the layers before the first random one run once for a group.
        together = len(self.keys) if devices.on_cpu() else self._together(inputs[:1])
        if together == len(self.keys):
            return self.network.samples(jax.vmap(one)(self.keys))
        return self.network.samples(jax.lax.map(one, self.keys, batch_size=together))

    def _together(self, example: jax.Array) -> int:
        """How many passes over one example an accelerator has room for."""
        traced = jax.make_jaxpr(jax.vmap(lambda key: self.network(example, Mode(key))))(self.keys)
        return devices.rows_that_fit(traced.jaxpr, len(self.keys), weights=0)


def merge_samples(nested: Samples) -> Samples:
    """Flatten S samples from each of M sources: [M, S, N, ...] -> [M × S, N, ...]."""
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), nested)
