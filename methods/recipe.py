"""Everything that decides what a trained network turns out to be, apart from the data."""

import dataclasses
import functools
from typing import Protocol

import jax
import optax

from shiftbench.datasets.errors import check_choice, check_count, check_number
from shiftbench.methods.layers import Layers, Mode
from shiftbench.methods.networks.network import Architecture, Network

DIRECTIONS = {
    "adam": optax.scale_by_adam,
    "sgd": functools.partial(optax.trace, decay=0.9, nesterov=True),
}


@dataclasses.dataclass(frozen=True)
class Training:
    """The `train.*` settings.

    The learning rate warms up over 5% of the steps, then falls to 0 along a cosine. Each step
    shrinks the kernels by learning rate × `weight_decay` (Loshchilov and Hutter, 2019).
    """

    epochs: int
    batch_size: int = 128
    optimizer: str = "adam"
    learning_rate: float = 1e-3
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        check_count("train.epochs", self.epochs, most=100_000)
        check_count("train.batch_size", self.batch_size, most=1_000_000)
        check_choice("train.optimizer", self.optimizer, DIRECTIONS)
        check_number("train.learning_rate", self.learning_rate, above=0)
        check_number("train.weight_decay", self.weight_decay, least=0)

    def transformation(self, steps: int) -> optax.GradientTransformation:
        schedule = optax.warmup_cosine_decay_schedule(0.0, self.learning_rate, steps // 20, steps)
        return optax.chain(
            DIRECTIONS[self.optimizer](),
            optax.add_decayed_weights(
                self.weight_decay, mask=lambda params: jax.tree.map(lambda p: p.ndim > 1, params)
            ),
            optax.scale_by_learning_rate(schedule),
        )


class Objective(Protocol):
    """A frozen dataclass that gives one batch's loss."""

    def __call__(
        self, network: Network, images: jax.Array, labels: jax.Array, mode: Mode
    ) -> jax.Array: ...


@dataclasses.dataclass(frozen=True)
class CrossEntropy:
    def __call__(
        self, network: Network, images: jax.Array, labels: jax.Array, mode: Mode
    ) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(network(images, mode), labels).mean()


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Equal recipes give the same network, so methods that ask for one share it."""

    architecture: Architecture
    training: Training
    layers: Layers = dataclasses.field(default_factory=Layers)
    objective: Objective = dataclasses.field(default_factory=CrossEntropy)
    seed: int = 0
    member: int = 0

    def __post_init__(self) -> None:
        check_count("seed", self.seed, least=0, most=2**31 - 1)

    def keys(self) -> jax.Array:
        """Keys for initialising, training and sampling; no two seeds or members share one."""
        return jax.random.split(jax.random.fold_in(jax.random.key(self.seed), self.member), 3)

    def program(self) -> "Recipe":
        """What is left without the randomness: recipes that agree on it share a compilation."""
        return dataclasses.replace(self, seed=0, member=0)
