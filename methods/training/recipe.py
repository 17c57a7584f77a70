"""Everything that decides what a trained network turns out to be, apart from the data."""

import dataclasses
import functools

import jax
import optax

from shiftbench.core import devices
from shiftbench.core.errors import Unsuitable, check_choice, check_count, check_kind, check_number
from shiftbench.datasets.dataset import Task
from shiftbench.methods.networks.layers import Layers
from shiftbench.methods.networks.network import Architecture
from shiftbench.methods.objective import Collector, Objective

DIRECTIONS = {
    "adam": optax.scale_by_adam,
    "sgd": functools.partial(optax.trace, decay=0.9, nesterov=True),
}


@dataclasses.dataclass(frozen=True)
class TrainSettings:
    """The `train.*` settings, whose defaults stand in configs/config.yaml.

    The learning rate warms up over 5% of the steps, then falls along a cosine to `final_rate` of
    its peak, where it stays for the last `tail` of the steps. Each step shrinks the kernels by
    learning rate × `weight_decay` (Loshchilov and Hutter, 2019). docs/networks.md has the rest.
    """

    epochs: int
    batch_size: int
    optimizer: str
    learning_rate: float
    weight_decay: float
    final_rate: float
    crop: int
    flip: bool
    label_smoothing: float
    mixup: float
    adversarial: float
    precision: str
    tail: float = 0.0

    def __post_init__(self) -> None:
        check_count("train.epochs", self.epochs, max_value=100_000)
        check_count("train.batch_size", self.batch_size, max_value=1_000_000)
        check_choice("train.optimizer", self.optimizer, DIRECTIONS)
        check_number("train.learning_rate", self.learning_rate, above=0)
        check_number("train.weight_decay", self.weight_decay, min_value=0)
        check_number("train.final_rate", self.final_rate, min_value=0, below=1)
        check_number("train.tail", self.tail, min_value=0, below=0.9)
        check_count("train.crop", self.crop, min_value=0, max_value=1_000)
        check_kind("train.flip", self.flip, bool)
        check_number("train.label_smoothing", self.label_smoothing, min_value=0, below=1)
        check_number("train.mixup", self.mixup, min_value=0)
        check_number("train.adversarial", self.adversarial, min_value=0)
        check_choice("train.precision", self.precision, ("auto", "float32", "bfloat16"))

    def check(self, task: Task) -> None:
        """Refuse the augmentations that mean nothing for these inputs."""
        for name in ("crop", "flip"):
            if getattr(self, name):
                task.require(f"train.{name}", "image")
        for name in ("label_smoothing", "mixup"):
            if getattr(self, name) and not task.classes:
                raise Unsuitable(f"train.{name} does not apply to regression.")
        if self.mixup and task.categories:
            raise Unsuitable("train.mixup cannot blend categories or words.")
        if self.adversarial and task.categories and not task.numbers:
            raise Unsuitable("train.adversarial cannot move categories or words.")

    def dtype(self, accelerated: bool | None = None) -> str:
        """Of the hidden layers' arithmetic. Weights, the head and the loss stay float32."""
        if self.precision != "auto":
            return self.precision
        on_cpu = devices.on_cpu() if accelerated is None else not accelerated
        return "float32" if on_cpu else "bfloat16"

    def transformation(self, steps: int) -> optax.GradientTransformation:
        falling = steps - int(self.tail * steps)
        schedule = optax.warmup_cosine_decay_schedule(
            0.0, self.learning_rate, steps // 20, falling, self.final_rate * self.learning_rate
        )
        return optax.chain(
            DIRECTIONS[self.optimizer](),
            optax.add_decayed_weights(
                self.weight_decay, mask=functools.partial(jax.tree.map_with_path, _is_kernel)
            ),
            optax.scale_by_learning_rate(schedule),
        )


def _is_kernel(path: tuple[object, ...], _: object) -> bool:
    return jax.tree_util.DictKey("kernel") in path


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Equal recipes give the same network, so methods that ask for one share it."""

    architecture: Architecture
    training: TrainSettings
    layers: Layers = dataclasses.field(default_factory=Layers)
    objective: Objective = dataclasses.field(default_factory=Objective)
    collector: Collector = dataclasses.field(default_factory=Collector)
    seed: int = 0
    member: int = 0

    def __post_init__(self) -> None:
        check_count("seed", self.seed, min_value=0, max_value=2**31 - 1)

    def keys(self) -> jax.Array:
        """Keys for initialising, training and sampling; no two seeds or members share one."""
        return jax.random.split(jax.random.fold_in(jax.random.key(self.seed), self.member), 3)

    def program(self) -> "Recipe":
        """What is left without the randomness: recipes that agree on it share a compilation."""
        return dataclasses.replace(self, seed=0, member=0)
