"""Last-layer Laplace (Kristiadi et al., 2020): a Gaussian around the trained head's weights."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx, struct
from scipy import optimize

from shiftbench.core.errors import check_count, check_number
from shiftbench.core.problems import BOTH
from shiftbench.datasets.dataset import Dataset, Split
from shiftbench.methods import Method, Mode, Network, Predictor, Samples, Trained
from shiftbench.methods.inference.features import over_split
from shiftbench.methods.predictions.likelihood import likelihood_of


@dataclasses.dataclass(frozen=True)
class Laplace(Method):
    """`samples` heads on the plain network's features, drawn in antithetic pairs.

    Their precision is `prior_precision` × I plus the training NLL's Kronecker-factored Hessian
    (Ritter et al., 2018). With None, the marginal likelihood picks the prior's precision.
    """

    problems = BOTH
    prior_precision: float | None = None
    samples: int = 100

    def __post_init__(self) -> None:
        if self.prior_precision is not None:
            check_number("method.prior_precision", self.prior_precision, above=0)
        check_count("method.samples", self.samples, min_value=2, max_value=10_000)

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        network = trained[0].network
        hessian = Hessian.of(network, data.train)
        weights = jax.tree.leaves(nnx.state(network.head, nnx.Param))
        squared_norm = sum(float(np.square(array).sum()) for array in weights)
        prior = self.prior_precision or likeliest_precision(hessian.values, squared_norm)
        shape = (math.ceil(self.samples / 2), *hessian.values.shape)
        normal = np.asarray(jax.random.normal(trained[0].recipe.keys()[2], shape))
        scaled = np.concatenate([normal, -normal])[: self.samples] / np.sqrt(hessian.values + prior)
        offsets = hessian.by_feature @ scaled @ hessian.by_output.T
        return SampledHeads(network, jnp.asarray(offsets, jnp.float32))


class SampledHeads(struct.PyTreeNode):
    """`offsets` [S, F + 1, K] are added to the head's kernel and, in the last row, its bias."""

    network: Network
    offsets: jax.Array

    def __call__(self, inputs: jax.Array) -> Samples:
        features, outputs = _through_head(self.network, inputs)
        return self.network.samples(outputs + jnp.einsum("nf,sfk->snk", features, self.offsets))


class Hessian(NamedTuple):
    """(mean hhᵀ) ⊗ Σ Λ, for features h and the NLL's Hessians Λ in the outputs.

    It is held as its eigenvalues [F + 1, K] and each factor's eigenvectors.
    """

    values: np.ndarray
    by_feature: np.ndarray
    by_output: np.ndarray

    @classmethod
    def of(cls, network: Network, split: Split) -> "Hessian":
        likelihood = likelihood_of(network.task)
        moment = curvature = np.zeros(())
        for features, outputs in over_split(_through_head, network, split):
            moment = moment + features.T.astype(np.float64) @ features / len(split)
            curvature = curvature + likelihood.curvature(np.asarray(outputs, np.float64))
        (a, by_feature), (b, by_output) = np.linalg.eigh(moment), np.linalg.eigh(curvature)
        return cls(np.outer(a.clip(min=0), b.clip(min=0)), by_feature, by_output)


def likeliest_precision(eigenvalues: np.ndarray, squared_norm: float) -> float:
    """The τ that maximises the log evidence, −(τ |w|² + Σ log(1 + λ/τ)) / 2 (MacKay, 1992)."""

    def cost(decades: float) -> float:
        return 10**decades * squared_norm + np.log1p(eigenvalues / 10**decades).sum()

    return float(10 ** optimize.minimize_scalar(cost, bounds=(-4, 8)).x)


def _through_head(network: Network, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The features with a 1 for the bias, [N, F + 1], and the outputs [N, K]."""
    features = network.features(inputs, Mode())
    return jnp.pad(features, ((0, 0), (0, 1)), constant_values=1), network.head(features, Mode())
