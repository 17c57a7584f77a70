"""Linear filters of planes [..., H, W].

A filter along one axis is a matrix. It depends on the severity alone, so a batch builds it once,
and a product with it is faster than XLA's convolutions and gathers.
"""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

Border = Literal["edge", "reflect", "symmetric"]
"""As in `numpy.pad`."""


def separable(planes: jax.Array, down: jax.Array, across: jax.Array) -> jax.Array:
    """Apply a matrix [H, H] to the columns and one [W, W] to the rows."""
    return jnp.einsum("ih,...hw->...iw", down, planes @ across.T)


def correlate(planes: jax.Array, down: Any, across: Any, border: Border) -> jax.Array:
    """Correlate with the outer product of two centred lists of taps."""
    height, width = planes.shape[-2:]
    return separable(planes, _banded(down, height, border), _banded(across, width, border))


def _banded(taps: Any, size: int, border: Border) -> jax.Array:
    padded = jnp.asarray(np.pad(np.arange(size), len(taps) // 2, mode=border))
    rows = jnp.arange(size)[:, None]
    sources = padded[rows + jnp.arange(len(taps))]
    return jnp.zeros((size, size), jnp.float32).at[rows, sources].add(jnp.asarray(taps, float))


def gaussian_taps(deviations: Sequence[float], cut: float = 4) -> np.ndarray:
    """A row of taps for each standard deviation, ending at `cut` of them as SciPy's do."""
    deviation = np.maximum(deviations, 1e-3)[:, None]
    radius = (cut * deviation + 0.5).astype(int)
    offsets = np.arange(-radius.max(), radius.max() + 1)
    taps = np.exp(-0.5 * (offsets / deviation) ** 2) * (np.abs(offsets) <= radius)
    return taps / taps.sum(axis=1, keepdims=True)


def smooth(planes: jax.Array, taps: Any, border: Border = "edge") -> jax.Array:
    return correlate(planes, taps, taps, border)


def zoom_grid(factors: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Where zooms about the centre take their first sample, and their step: [..., axis, 2]."""
    factor, size = np.asarray(factors)[..., None], np.array(shape[-2:])
    crop = np.ceil(size / factor)
    enlarged = np.round(crop * factor)
    step = (crop - 1) / np.maximum(enlarged - 1, 1)
    return np.stack([(size - crop) // 2 + (enlarged - size) // 2 * step, step], axis=-1)


def zoom(planes: jax.Array, grid: jax.Array) -> jax.Array:
    """Sample bilinearly on one grid of `zoom_grid`."""

    def weights(axis: int) -> jax.Array:
        pixels = jnp.arange(planes.shape[axis])
        positions = grid[axis, 0] + grid[axis, 1] * pixels
        return jnp.maximum(1 - jnp.abs(positions[:, None] - pixels), 0)

    return separable(planes, weights(-2), weights(-1))


def streak_taps(radii: Sequence[float], deviations: Sequence[float]) -> np.ndarray:
    """Rows of one-sided Gaussian taps, without those that are too light to show in a byte."""
    steps = np.arange(2 * max(radii) + 1)
    taps = np.exp(-0.5 * (steps / np.array(deviations)[:, None]) ** 2)
    taps *= (steps <= 2 * np.array(radii)[:, None]) & (taps > 1e-4)
    return (taps / taps.sum(axis=1, keepdims=True))[:, taps.any(axis=0)]


def streak(planes: jax.Array, taps: jax.Array, degrees: jax.Array) -> jax.Array:
    """ImageMagick's motion blur: a weighted sum of the pixels along a ray, for [C, H, W]."""
    reach = len(taps) - 1
    padded = jnp.pad(planes, ((0, 0), (reach, reach), (reach, reach)), mode="edge")
    direction = jnp.stack([jnp.sin(jnp.radians(degrees)), jnp.cos(jnp.radians(degrees))])
    corners = reach + jnp.round(jnp.arange(len(taps))[:, None] * direction).astype(int)

    def add(step: jax.Array, total: jax.Array) -> jax.Array:
        moved = jax.lax.dynamic_slice(padded, (0, *corners[step]), planes.shape)
        return total + taps[step] * moved

    return jax.lax.fori_loop(0, jnp.count_nonzero(taps), add, jnp.zeros_like(planes))


def take_pixels(planes: jax.Array, sources: jax.Array) -> jax.Array:
    """The pixels of [C, H, W] at flat positions that lie within the image."""
    return jax.vmap(lambda plane: plane.ravel().at[sources].get(mode="promise_in_bounds"))(planes)
