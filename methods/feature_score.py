"""The base of methods that score an input by its distance from the training features."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from shiftbench.core import devices
from shiftbench.datasets.dataset import Dataset
from shiftbench.methods import Method, Mode, Network, Predictor, Trained
from shiftbench.methods.deterministic import Deterministic
from shiftbench.methods.inference.features import features_of
from shiftbench.methods.method import Wrapper

FeatureScorer = Callable[[jax.Array], dict[str, jax.Array]]
"""A pytree that maps features [N, F] to named scores [N]."""


@dataclasses.dataclass(frozen=True)
class FeatureScore(Wrapper, abc.ABC):
    """Predicts as `base` does. Each of its networks gets a scorer, and the scores are averaged."""

    problems = ("classification",)
    base: Method = dataclasses.field(default_factory=Deterministic)

    @abc.abstractmethod
    def fit(self, features: np.ndarray, labels: np.ndarray) -> FeatureScorer:
        """Fit a scorer to one network's training features [N, F] and their labels [N]."""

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
    """Reference points [M, F] for exact nearest-neighbour search."""

    rows: jax.Array
    half_squares: jax.Array

    @classmethod
    def of(cls, rows: np.ndarray | jax.Array) -> "Points":
        rows = jnp.asarray(rows, jnp.float32)
        return cls(rows, jnp.einsum("mf,mf->m", rows, rows, precision="highest") / 2)

    def squared_distance(self, queries: jax.Array, *, rank: int) -> jax.Array:
        """Squared distance [N] from `queries` [N, F] to the `rank`-th nearest point, from 1."""
        closeness, nearest = jax.lax.top_k(queries @ self.rows.T - self.half_squares, rank)
        last = jnp.take_along_axis(nearest, closeness.argmin(axis=1, keepdims=True), axis=1)
        # The product finds the row; only a difference gives a small distance precisely.
        return jnp.square(queries - self.rows[last[:, 0]]).sum(axis=1)
