"""The Mahalanobis score (Lee et al., 2018): a Gaussian for each class, with one covariance."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from shiftbench.methods.feature_score import FeatureScore, FeatureScorer, Points

FLAT = 1e-10
"""Directions with less than this share of the largest variance, such as dead units, are ignored."""


@dataclasses.dataclass(frozen=True)
class Mahalanobis(FeatureScore):
    """min_k (h − m_k)ᵀ S⁺ (h − m_k), with class means m_k and the covariance S within classes."""

    def fit(self, features: np.ndarray, labels: np.ndarray) -> FeatureScorer:
        means, scatter = [], np.zeros((features.shape[1],) * 2)
        for label in np.unique(labels):
            rows = features[labels == label].astype(np.float64)
            means.append(rows.mean(axis=0))
            rows -= means[-1]
            scatter += rows.T @ rows
        variances, directions = np.linalg.eigh(scatter / len(features))
        variances = np.where(variances > FLAT * variances[-1], variances, np.inf)
        whitening = directions / np.sqrt(variances)
        centre = np.mean(means, axis=0)
        whitened = Points.of((means - centre) @ whitening)
        return NearestMean(jnp.float32(centre), jnp.float32(whitening), whitened)


class NearestMean(struct.PyTreeNode):
    centre: jax.Array
    whitening: jax.Array
    means: Points

    def __call__(self, features: jax.Array) -> dict[str, jax.Array]:
        whitened = (features - self.centre) @ self.whitening
        return {"mahalanobis": self.means.squared_distance(whitened, rank=1)}
