"""The shape that all networks share: standardise, extract features, apply a head."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
from flax import nnx

from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import Task
from shiftbench.methods.networks.layers import Layer, Layers, Mode
from shiftbench.methods.predictions.likelihood import likelihood_of


class Architecture(Protocol):
    """A frozen dataclass of settings that builds a feature extractor."""

    def body(self, task: Task, layers: Layers, rngs: nnx.Rngs) -> Layer:
        """From standardised images [N, H, W, C], or float32 rows or ids, to features [N, F]."""
        ...


class Network(nnx.Module):
    """Inputs [N, ...], with images in [0, 1] -> logits [N, K], or a Gaussian's two outputs."""

    def __init__(
        self, architecture: Architecture, task: Task, layers: Layers, rngs: nnx.Rngs
    ) -> None:
        self.task = task
        self.body = architecture.body(task, layers, rngs)
        example = jax.ShapeDtypeStruct((1, *task.shape), jnp.float32)
        features = jax.eval_shape(lambda inputs: self.features(inputs, Mode()), example)
        self.head = layers.head(features.shape[-1], likelihood_of(task).outputs, rngs)

    def features(self, inputs: jax.Array, mode: Mode) -> jax.Array:
        # Codes would not survive a cast to `mode.dtype`, so for other inputs the body casts.
        if self.task.kind == "image":
            mean, std = jnp.array(self.task.mean), jnp.array(self.task.std)
            inputs = ((inputs - mean) / std).astype(mode.dtype)
        return self.body(inputs, mode.branch(0)).astype(jnp.float32)

    def __call__(self, inputs: jax.Array, mode: Mode) -> jax.Array:
        return self.head(self.features(inputs, mode), mode.branch(1))

    def samples(self, outputs: jax.Array) -> Any:
        """Wrap the outputs [S, N, K] of several passes as `Samples` or `GaussianSamples`."""
        return likelihood_of(self.task).samples(outputs)


def image_shape(task: Task, network: str, *, min_side: int) -> tuple[int, ...]:
    """The task's (height, width, channels), if it has images of at least `min_side` a side."""
    task.require(f"network={network}", "image")
    if min(task.shape[:2]) < min_side:
        raise InputError(
            f"network={network} needs images of at least {min_side}×{min_side} pixels; "
            f"these inputs have shape {task.shape}. Try network=mlp."
        )
    return task.shape
