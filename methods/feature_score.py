"""Methods that add to another's prediction how far an input's features lie from training's."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from shiftbench.core import devices
from shiftbench.core.errors import check_kind
from shiftbench.datasets.dataset import Dataset, Task
from shiftbench.methods.deterministic import Deterministic
from shiftbench.methods.inference.features import features_of
from shiftbench.methods.method import Method, Predictor
from shiftbench.methods.networks.layers import Mode
from shiftbench.methods.networks.network import Network
from shiftbench.methods.training.loop import Trained
from shiftbench.methods.training.recipe import Recipe

FeatureScorer = Callable[[jax.Array], dict[str, jax.Array]]
"""A pytree that maps features [N, F] to named scores [N]."""


@dataclasses.dataclass(frozen=True)
class FeatureScore(Method, abc.ABC):
    """Predicts as `base` does. Each of its networks gets a scorer, and the scores are averaged."""

    base: Method = dataclasses.field(default_factory=Deterministic)

    def __post_init__(self) -> None:
        check_kind("method.base", self.base, Method)

    @abc.abstractmethod
    def fit(self, features: np.ndarray, labels: np.ndarray) -> FeatureScorer:
        """From one network's features [N, F] of the training set."""

    def check(self, task: Task) -> None:
        super().check(task)
        self.base.check(task)

    def recipes(self, base: Recipe) -> list[Recipe]:
        return self.base.recipes(base)

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        labels = np.asarray(data.train.labels)
        members = [
            (each.network, self.fit(features_of(each.network, data.train), labels))
            for each in trained
        ]
        return WithFeatureScores(self.base.predictor(trained, data), devices.stack(members))


class WithFeatureScores(struct.PyTreeNode):
    predictor: Predictor
    members: tuple[Network, FeatureScorer]

    def __call__(self, inputs: jax.Array) -> Any:
        def score(member: tuple[Network, FeatureScorer]) -> dict[str, jax.Array]:
            network, scorer = member
            return scorer(network.features(inputs, Mode()))

        samples, scores = self.predictor(inputs), devices.map_members(score, self.members)
        return samples._replace(scores={**(samples.scores or {}), **scores})


class Points(struct.PyTreeNode):
    """Rows [M, F] to search among."""

    rows: jax.Array
    half_squares: jax.Array

    @classmethod
    def of(cls, rows: np.ndarray | jax.Array) -> "Points":
        rows = jnp.asarray(rows, jnp.float32)
        return cls(rows, jnp.einsum("mf,mf->m", rows, rows, precision="highest") / 2)

    def squared_distance(self, queries: jax.Array, *, rank: int) -> jax.Array:
        """From each of `queries` [N, F] to its `rank`-th nearest row, counting from 1."""
        closeness, nearest = jax.lax.top_k(queries @ self.rows.T - self.half_squares, rank)
        last = jnp.take_along_axis(nearest, closeness.argmin(axis=1, keepdims=True), axis=1)
        # The product finds the row; only a difference gives a small distance precisely.
        return jnp.square(queries - self.rows[last[:, 0]]).sum(axis=1)
