"""Monte Carlo dropout (Gal and Ghahramani, 2016): keep dropping units at test time."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx

from shiftbench.core import hash_random
from shiftbench.core.errors import check_count, check_number
from shiftbench.core.problems import BOTH
from shiftbench.datasets.dataset import Dataset
from shiftbench.methods import Method, Predictor, Recipe, Trained
from shiftbench.methods.method import RandomPasses
from shiftbench.methods.networks.layers import Layer, Layers, Mode


@dataclasses.dataclass(frozen=True)
class MCDropout(Method):
    """Train with dropout at `rate`; predict with `samples` masks, each used for all examples."""

    problems = BOTH
    rate: float = 0.2
    samples: int = 32

    def __post_init__(self) -> None:
        check_number("method.rate", self.rate, above=0, below=1)
        check_count("method.samples", self.samples, max_value=10_000)

    def recipes(self, base: Recipe) -> list[Recipe]:
        return [dataclasses.replace(base, layers=DropoutLayers(self.rate))]

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        return RandomPasses.of(trained[0], self.samples)


@dataclasses.dataclass(frozen=True)
class DropoutLayers(Layers):
    rate: float

    def noise(self) -> Layer:
        return Dropout(self.rate)


class Dropout(nnx.Module):
    def __init__(self, rate: float) -> None:
        self.rate = rate

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        if mode.key is None:
            return x
        shape = x.shape if mode.training else (1, *x.shape[1:])
        kept = hash_random.bernoulli(mode.key, 1 - self.rate, shape)
        return jnp.where(kept, x / (1 - self.rate), 0)
