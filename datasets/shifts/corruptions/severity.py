"""What all corruptions share: five severities, with constants for small and for large images."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.datasets.shifts.corruptions.filters import grey_levels
from shiftbench.datasets.testsets import GeneratedShift, Transform

LARGEST_SMALL_SIDE = 64
"""An image whose shorter side is at most this gets CIFAR-10-C's constants, others ImageNet-C's."""


@dataclasses.dataclass(frozen=True)
class Severity:
    """A traced `index` from 0 to 4, and whether the image is `small`."""

    index: jax.Array
    small: bool

    def choose(self, *, small: Sequence[Any], large: Sequence[Any]) -> Sequence[Any]:
        """All five severities' constants for this image's size."""
        return small if self.small else large

    def pick(self, table: Any) -> jax.Array:
        """This severity's row of a table [5, ...]."""
        return jnp.asarray(np.asarray(table))[self.index]

    def constants(self, *, small: Sequence[Any], large: Sequence[Any]) -> jax.Array:
        return self.pick(self.choose(small=small, large=large))


def corruption(function: Callable[[jax.Array, jax.Array, Severity], jax.Array]) -> Transform:
    """Wrap a function of planes [C, H, W], which a CPU vectorises well, as a `Transform`."""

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
