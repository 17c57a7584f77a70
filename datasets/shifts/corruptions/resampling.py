"""Corruptions that move or merge pixels."""

import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.core import hash_random
from shiftbench.datasets.shifts.corruptions import filters
from shiftbench.datasets.shifts.corruptions.severity import Severity, corruption


@corruption
def pixelate(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    """Shrink and enlarge as Pillow's box filter does, which rounds after each axis."""
    kept = severity.choose(small=(0.95, 0.9, 0.85, 0.75, 0.65), large=(0.6, 0.5, 0.4, 0.3, 0.25))

    def boxes(size: int) -> jax.Array:
        cells = severity.pick([max(1, int(size * share)) for share in kept])
        centres = (2 * jnp.arange(size) + 1) * cells
        shown = centres[:, None] // (2 * size) == (centres - 1) // (2 * size)
        return shown / shown.sum(axis=1, keepdims=True)

    _, height, width = planes.shape
    rows = filters.round_down(255 * planes @ boxes(width).T + 0.5)
    return (jnp.einsum("ih,chw->ciw", boxes(height), rows) + 0.5) / 255


@corruption
def elastic_transform(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    """A random affine map, then a smooth random displacement. Lengths scale with the image."""
    shape = planes.shape[1:]
    strengths = severity.choose(small=(0, 0.05, 0.08, 0.1, 0.1), large=(2, 2, 0.05, 0.07, 0.12))
    sigmas = severity.choose(small=(0, 0.2, 0.06, 0.04, 0.03), large=(0.7, 0.08, 0.01, 0.01, 0.01))
    moves = severity.choose(small=(0.08, 0.07, 0.06, 0.05, 0.03), large=(0.1, 0.2, *(0.02,) * 3))
    # The original multiplies by 244 for images of 224 pixels.
    stretch = 1 if severity.small else 244 / 224
    lengths = np.column_stack([strengths, sigmas, moves]) * min(shape) * stretch
    strength, _, jitter = severity.pick(lengths)
    taps = severity.pick(filters.gaussian_taps(lengths[:, 1], cut=3))

    sources = _affine_sources(shape, jitter * hash_random.signed(key, (3, 2)))
    warped = _bilinear(planes, sources, repeat_edge=False)
    field = filters.smooth(hash_random.signed(key, (2, *shape), 1), taps, "symmetric")
    return _bilinear(warped, jnp.indices(shape) + strength * field, repeat_edge=True)


def _affine_sources(shape: tuple[int, ...], moves: jax.Array) -> jax.Array:
    """Where each pixel comes from, [2, H, W], when three corners of a central square move."""
    half = max(min(shape) // 3, 1)
    corners = np.array(shape) // 2 + half * np.array([[1, 1], [1, -1], [-1, -1]])
    first, middle, last = corners + moves
    across, down = first - middle, middle - last
    rows, columns = jnp.indices(shape) - middle[:, None, None]
    scale = 2 * half / (down[0] * across[1] - down[1] * across[0])
    along = jnp.stack([rows * across[1] - columns * across[0], columns * down[0] - rows * down[1]])
    return corners[1][:, None, None] + scale * along


def _bilinear(planes: jax.Array, positions: jax.Array, *, repeat_edge: bool) -> jax.Array:
    """Sample the image, mirrored without end, at positions [2, H, W]."""

    def neighbours(position: jax.Array, size: int) -> tuple[jax.Array, jax.Array, jax.Array]:
        margin = 0.5 if repeat_edge else 0.0
        period = max(2 * (size - 1 + 2 * margin), 1)
        folded = jnp.abs(position + margin - period * jnp.round((position + margin) / period))
        inside = jnp.clip(folded - margin, 0, size - 1)
        low = inside.astype(int)
        return low, jnp.minimum(low + 1, size - 1), inside - low

    _, height, width = planes.shape
    top, bottom, down = neighbours(positions[0], height)
    left, right, across = neighbours(positions[1], width)

    def along(row: jax.Array) -> jax.Array:
        start, end = (filters.take_pixels(planes, row * width + x) for x in (left, right))
        return start + across * (end - start)

    upper = along(top)
    return upper + down * (along(bottom) - upper)
