"""What all corruptions share: five severities, two sets of constants, and whole grey levels."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.datasets.testsets import GeneratedShift, Transform

LARGEST_SMALL_SIDE = 64
"""An image whose shorter side is at most this gets CIFAR-10-C's constants, others ImageNet-C's."""

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclasses.dataclass(frozen=True)
class Severity:
    """A traced `index` from 0 to 4, and whether the image is `small`."""

    index: jax.Array
    small: bool

    def choose(self, *, small: Sequence[Any], large: Sequence[Any]) -> Sequence[Any]:
        """All five severities' constants for this image's size."""
        return small if self.small else large

    def pick(self, table: Any) -> jax.Array:
        """This severity's row of five."""
        return jnp.asarray(np.asarray(table))[self.index]

    def constants(self, *, small: Sequence[Any], large: Sequence[Any]) -> jax.Array:
        return self.pick(self.choose(small=small, large=large))


def corruption(function: Callable[[jax.Array, jax.Array, Severity], jax.Array]) -> Transform:
    """Make a transform of a function of planes [C, H, W], whose rows a CPU can vectorise."""

    @functools.wraps(function)
    def transform(key: jax.Array, image: jax.Array, severity: jax.Array) -> jax.Array:
        height, width, channels = image.shape
        if channels not in (1, 3):
            raise InputError(f"Corruptions need grey or RGB images; got {channels} channels.")
        level = Severity(jnp.asarray(severity, int) - 1, min(height, width) <= LARGEST_SMALL_SIDE)
        planes = function(key, jnp.moveaxis(image, -1, 0), level)
        return jnp.moveaxis(grey_levels(planes) / 255, 0, -1)

    return transform


def at_five_severities(transform: Transform) -> GeneratedShift:
    """A corruption as a shift. Its amounts are no setting, since only these five have constants."""
    return GeneratedShift(transform, amounts=(1, 2, 3, 4, 5), suite="corruptions", kind="image")


def grey_levels(values: jax.Array) -> jax.Array:
    """From [0, 1] to 0, 1, ... 255, rounded down as in the original generator."""
    return round_down(255 * jnp.clip(values, 0, 1))


def round_down(values: jax.Array) -> jax.Array:
    """The slack keeps a whole number that float32 has missed from losing a level."""
    return jnp.floor(values + 1e-3)


def luma(planes: jax.Array) -> jax.Array:
    """The grey plane [1, H, W] of one plane or three."""
    if len(planes) == 1:
        return planes
    return LUMA[0] * planes[:1] + LUMA[1] * planes[1:2] + LUMA[2] * planes[2:]


def paint(rgb: Sequence[float], planes: jax.Array) -> jax.Array:
    """A colour given from 0 to 255 as [C, 1, 1]; its luma for a grey image."""
    colour = jnp.array(rgb)[:, None, None] / 255
    return colour if len(planes) == 3 else luma(colour)
