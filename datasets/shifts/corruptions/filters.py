"""Filters and pixel operations on planes [..., H, W], written as XLA runs them fastest."""

from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

Border = Literal["edge", "reflect", "symmetric"]
"""As in `numpy.pad`."""

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def correlate(planes: jax.Array, down: Any, across: Any, border: Border) -> jax.Array:
    """Correlate with the outer product of two centred lists of taps."""
    height, width = planes.shape[-2:]
    rows = planes @ _banded(across, width, border).T
    return jnp.einsum("ih,...hw->...iw", _banded(down, height, border), rows)


def _banded(taps: Any, size: int, border: Border) -> jax.Array:
    """The filter as a matrix, which a batch builds once and applies faster than a convolution."""
    padded = jnp.asarray(np.pad(np.arange(size), len(taps) // 2, mode=border))
    rows = jnp.arange(size)[:, None]
    sources = padded[rows + jnp.arange(len(taps))]
    return jnp.zeros((size, size), jnp.float32).at[rows, sources].add(jnp.asarray(taps, "float32"))


def convolve(planes: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolve mirrored planes [C, H, W] with a centred square kernel, by FFT."""
    from scipy.fft import next_fast_len

    _, height, width = planes.shape
    reach = len(kernel) // 2
    padded = jnp.pad(planes, ((0, 0), (reach, reach), (reach, reach)), mode="reflect")
    shape = [next_fast_len(side, real=True) for side in padded.shape[1:]]
    full = jnp.fft.irfft2(jnp.fft.rfft2(padded, shape) * jnp.fft.rfft2(kernel, shape), shape)
    return full[:, 2 * reach : 2 * reach + height, 2 * reach : 2 * reach + width]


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

    def along(axis: int, values: jax.Array) -> jax.Array:
        size = values.shape[axis]
        positions = grid[axis, 0] + grid[axis, 1] * jnp.arange(size)
        low = positions.astype(int)
        start, end = (jnp.take(values, x, axis, mode="clip") for x in (low, low + 1))
        return start + (positions - low).reshape(size, *[1] * (-1 - axis)) * (end - start)

    return along(-2, along(-1, planes)).astype(planes.dtype)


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
        return total + taps[step].astype(total.dtype) * moved

    return jax.lax.fori_loop(0, jnp.count_nonzero(taps), add, jnp.zeros_like(planes))


def take_pixels(planes: jax.Array, sources: jax.Array) -> jax.Array:
    """The pixels of [C, H, W] at flat positions that lie within the image."""
    return jax.vmap(lambda plane: plane.ravel().at[sources].get(mode="promise_in_bounds"))(planes)


def grey_levels(values: jax.Array) -> jax.Array:
    """From [0, 1] to 0, 1, ... 255, rounded down as in the original generator."""
    return round_down(255 * jnp.clip(values, 0, 1))


def round_down(values: jax.Array) -> jax.Array:
    """Floor, with slack so that a whole number that float32 just misses keeps its level."""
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
