"""Drops on the lens: water at severities 1 to 3, mud at 4 and 5."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.core import hash_random
from shiftbench.datasets.shifts.corruptions import filters
from shiftbench.datasets.shifts.corruptions.severity import Severity, corruption

WATER, MUD = (175, 238, 238), (63, 42, 20)
FARTHEST = 20
"""Distances to a drop's edge are capped at this many pixels."""


@corruption
def spatter(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    mean = severity.constants(small=(0.62, *(0.65,) * 4), large=(*(0.65,) * 4, 0.67))
    deviation = severity.constants(small=(0.1, 0.1, 0.3, 0.1, 0.1), large=(0.3, 0.3, 0.3, 0.3, 0.4))
    sizes = severity.choose(small=(0.7, 0.8, 1, 0.7, 0.5), large=(4, 3, 2, 1, 1))
    cut = severity.constants(
        small=(0.7, 0.7, 0.69, 0.69, 0.68), large=(0.69, 0.68, 0.68, 0.65, 0.65)
    )
    strengths = severity.choose(small=(0.5, 0.5, 0.5, 0.6, 0.6), large=(0.6, 0.6, 0.5, 1.5, 1.5))
    field = mean + deviation * hash_random.normal(key, planes.shape[1:])
    field = filters.smooth(field, severity.pick(filters.gaussian_taps(sizes)))
    liquid = jnp.where(field < cut, 0, field)

    def water() -> jax.Array:
        return planes + severity.pick(strengths) * _sheen(liquid) * filters.paint(WATER, planes)

    def mud() -> jax.Array:
        taps = severity.pick(filters.gaussian_taps(strengths))
        cover = filters.smooth(jnp.sign(liquid), taps)
        return planes + jnp.where(cover < 0.8, 0, cover) * (filters.paint(MUD, planes) - planes)

    return jax.lax.cond(severity.index < 3, water, mud)


def _sheen(liquid: jax.Array) -> jax.Array:
    """Light on the drops, [H, W] in [0, 1]: an embossed map of the distance to their edges."""

    def box(values: jax.Array) -> jax.Array:
        return filters.smooth(values, np.full(3, 1 / 3), "reflect")

    depth = filters.grey_levels(liquid)
    relief = _equalised(filters.round_down(box(_distance(_canny(depth, low=50, high=150)))))
    near = _neighbours(relief, mode="reflect")
    embossed = relief + near[0, 1] + near[1, 0] - near[0, -1] - near[-1, 0]
    embossed += 2 * (near[1, 1] - near[-1, -1])
    sheen = depth * jnp.round(box(jnp.clip(embossed, 0, 255)))
    return sheen / jnp.maximum(sheen.max(), 1)


def _neighbours(plane: jax.Array, mode: str = "constant") -> dict[tuple[int, int], jax.Array]:
    """For each offset (down, across) from -1 to 1, the value there."""
    height, width = plane.shape
    padded = jnp.pad(plane, 1, mode=mode)
    return {(i - 1, j - 1): padded[i : i + height, j : j + width] for i, j in np.ndindex(3, 3)}


def _canny(plane: jax.Array, *, low: int, high: int) -> jax.Array:
    """Edges as OpenCV finds them: ridges of Sobel's L1 gradient that connect to a strong one."""
    across = filters.correlate(plane, (1, 2, 1), (-1, 0, 1), "edge")
    down = filters.correlate(plane, (-1, 0, 1), (1, 2, 1), "edge")
    slope = jnp.abs(across) + jnp.abs(down)
    near = _neighbours(slope)
    tangent = np.tan(np.pi / 8)
    ridge = (slope > low) & jnp.select(
        [
            jnp.abs(down) < tangent * jnp.abs(across),
            jnp.abs(across) < tangent * jnp.abs(down),
            across * down < 0,
        ],
        [
            (slope > near[0, -1]) & (slope >= near[0, 1]),
            (slope > near[-1, 0]) & (slope >= near[1, 0]),
            (slope > near[-1, 1]) & (slope > near[1, -1]),
        ],
        (slope > near[-1, -1]) & (slope > near[1, 1]),
    )

    def grow(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        edges = ridge & functools.reduce(jnp.logical_or, _neighbours(state[0]).values())
        return edges, (edges != state[0]).any()

    return jax.lax.while_loop(lambda x: x[1], grow, (ridge & (slope > high), jnp.array(True)))[0]


def _distance(edges: jax.Array) -> jax.Array:
    """The Euclidean distance to the nearest edge, an axis at a time."""

    def down_columns(squared: jax.Array) -> jax.Array:
        padded = jnp.pad(squared, ((FARTHEST, FARTHEST), (0, 0)), constant_values=FARTHEST**2)

        def closer(start: jax.Array, best: jax.Array) -> jax.Array:
            moved = jax.lax.dynamic_slice_in_dim(padded, start, len(squared))
            return jnp.minimum(best, moved + (start - FARTHEST) ** 2)

        return jax.lax.fori_loop(0, 2 * FARTHEST + 1, closer, squared)

    squared = jnp.where(edges, 0, FARTHEST**2).astype(jnp.int16)
    return jnp.sqrt(down_columns(down_columns(squared).T).T)


def _equalised(levels: jax.Array) -> jax.Array:
    """Spread whole numbers up to FARTHEST over 0 to 255 by their cumulative histogram."""
    index = levels.astype(int)
    cumulative = jnp.bincount(index.ravel(), length=FARTHEST + 1).cumsum()
    lowest = cumulative[index.min()]
    return jnp.round(255 * (cumulative - lowest) / jnp.maximum(levels.size - lowest, 1))[index]
