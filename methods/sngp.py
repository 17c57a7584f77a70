"""SNGP (Liu et al., 2020): spectrally bounded layers under a random-feature Gaussian process."""

import dataclasses
from collections.abc import Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx, struct

from shiftbench.core.errors import check_count, check_number
from shiftbench.datasets.dataset import Dataset, Shape
from shiftbench.methods import Method, Network, Predictor, Recipe, Samples, Trained
from shiftbench.methods.inference.features import over_split
from shiftbench.methods.networks.layers import DENSE, Affine, Layer, Layers, Mode, Operation


@dataclasses.dataclass(frozen=True)
class SNGP(Method):
    """Predicts softmax(logits / √(1 + `mean_field` × v)), with v the score `gp_variance`.

    v = φᵀ(I + Σ φφᵀ)⁻¹φ, summed over the training set, for `features` random Fourier features φ
    of an RBF kernel of `length_scale`. Hidden kernels have a spectral norm of at most `bound`.
    """

    bound: float = 6.0
    features: int = 1024
    length_scale: float = 20.0
    mean_field: float = 5.0

    def __post_init__(self) -> None:
        check_number("method.bound", self.bound, above=0)
        check_count("method.features", self.features, max_value=8_192)
        check_number("method.length_scale", self.length_scale, above=0)
        check_number("method.mean_field", self.mean_field, min_value=0)

    def recipes(self, base: Recipe) -> list[Recipe]:
        layers = SpectralLayers(self.bound, self.features, self.length_scale)
        return [dataclasses.replace(base, layers=layers)]

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        network, precision = trained[0].network, np.eye(self.features)
        for rows in over_split(_fourier_features, network, data.train):
            phi = rows.astype(np.float64)
            precision += phi.T @ phi
        whitening = np.linalg.inv(np.linalg.cholesky(precision)).T
        return MeanField(network, jnp.asarray(whitening, jnp.float32), self.mean_field)


@dataclasses.dataclass(frozen=True)
class SpectralLayers(Layers):
    bound: float
    features: int
    length_scale: float

    def affine(self, operation: Operation, shape: Shape, rngs: nnx.Rngs) -> Layer:
        return Bounded(operation, shape, bound=self.bound, rngs=rngs)

    def head(self, features: int, classes: int, rngs: nnx.Rngs) -> Layer:
        return FourierHead((features, self.features, classes), self.length_scale, rngs)


class Bounded(Affine):
    """Scales the kernel, as a matrix [fan-in, outputs], down to a spectral norm of `bound`.

    The norm comes from one power iteration for each training step (Miyato et al., 2018).
    """

    def __init__(self, operation: Operation, shape: Shape, *, bound: float, rngs: nnx.Rngs) -> None:
        super().__init__(operation, shape, gain=2.0, rngs=rngs)
        self.bound = bound
        self.direction = nnx.BatchStat(jax.random.normal(rngs.params(), shape[-1:]))

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        matrix = self.kernel[...].reshape(-1, len(self.direction[...]))
        left = jax.lax.stop_gradient(matrix @ self.direction[...])
        right = (left / jnp.linalg.norm(left)) @ matrix
        norm = jnp.linalg.norm(right)
        if mode.training:
            self.direction[...] = jax.lax.stop_gradient(right / norm)
        kernel = self.kernel[...] * jnp.minimum(1, self.bound / norm)
        return self.operation(x, kernel, self.bias[...])


class FourierHead(nnx.Module):
    """A learned linear map of cos(x W + b), with W and b random and frozen."""

    def __init__(self, sizes: tuple[int, int, int], length_scale: float, rngs: nnx.Rngs) -> None:
        self.frequencies = nnx.Variable(jax.random.normal(rngs.params(), sizes[:2]) / length_scale)
        self.phases = nnx.Variable(2 * jnp.pi * jax.random.uniform(rngs.params(), sizes[1:2]))
        self.output = Affine(DENSE, sizes[1:], gain=1.0, rngs=rngs)

    def fourier_features(self, x: jax.Array) -> jax.Array:
        return jnp.cos(x @ self.frequencies[...] + self.phases[...])

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        return self.output(self.fourier_features(x), mode)


class MeanField(struct.PyTreeNode):
    network: Network
    whitening: jax.Array
    factor: float = struct.field(pytree_node=False)

    def __call__(self, inputs: jax.Array) -> Samples:
        phi = _fourier_features(self.network, inputs)
        variance = jnp.square(phi @ self.whitening).sum(axis=1)
        logits = cast(FourierHead, self.network.head).output(phi, Mode())
        tempered = logits * jax.lax.rsqrt(1 + self.factor * variance)[:, None]
        return Samples(tempered[None], {"gp_variance": variance[None]})


def _fourier_features(network: Network, inputs: jax.Array) -> jax.Array:
    return cast(FourierHead, network.head).fourier_features(network.features(inputs, Mode()))
