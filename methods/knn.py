"""The nearest-neighbour score (Sun et al., 2022), on features scaled to length 1."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from shiftbench.core.errors import check_count
from shiftbench.methods.feature_score import FeatureScore, FeatureScorer, Points


@dataclasses.dataclass(frozen=True)
class KNN(FeatureScore):
    """The distance to the `neighbours`-th nearest training example, by exact search."""

    neighbours: int = 50

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("method.neighbours", self.neighbours, max_value=10_000)

    def fit(self, features: np.ndarray, labels: np.ndarray) -> FeatureScorer:
        name = "With this training set, method.neighbours"
        check_count(name, self.neighbours, max_value=len(features))
        return Neighbour(Points.of(_unit(features)), self.neighbours)


class Neighbour(struct.PyTreeNode):
    training: Points
    rank: int = struct.field(pytree_node=False)

    def __call__(self, features: jax.Array) -> dict[str, jax.Array]:
        return {"knn": jnp.sqrt(self.training.squared_distance(_unit(features), rank=self.rank))}


@jax.jit
def _unit(rows: jax.Array) -> jax.Array:
    return rows / jnp.maximum(jnp.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
