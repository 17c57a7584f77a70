"""Blurs."""

import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.core import hash_random
from shiftbench.datasets.shifts.corruptions import filters
from shiftbench.datasets.shifts.corruptions.severity import Severity, corruption


@corruption
def gaussian_blur(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    deviations = severity.choose(small=(0.4, 0.6, 0.7, 0.8, 1), large=(1, 2, 3, 4, 6))
    return filters.smooth(planes, severity.pick(filters.gaussian_taps(deviations)))


@corruption
def defocus_blur(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    disks = severity.choose(
        small=((0.3, 0.4), (0.4, 0.5), (0.5, 0.6), (1, 0.2), (1.5, 0.1)),
        large=((3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5)),
    )
    kernels = np.array([_disk(*disk) for disk in disks])
    used = kernels.any(axis=(0, 1))
    return filters.convolve(planes, severity.pick(kernels[:, used][:, :, used]))


def _disk(radius: float, softness: float) -> np.ndarray:
    """[21, 21]. As in the original, softening a disk that touches its grid's edge adds 1% light."""
    from scipy import ndimage

    half, reach = (8, 1) if radius <= 8 else (10, 2)
    offsets = np.arange(-half, half + 1)
    disk = offsets[:, None] ** 2 + offsets**2 <= radius**2
    soft = ndimage.gaussian_filter(disk / disk.sum(), softness, radius=reach, mode="mirror")
    return np.pad(soft, 10 - half)


@corruption
def glass_blur(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    """Blur, let each pixel copy a random neighbour, and blur again."""
    deviations = severity.choose(small=(0.05, 0.25, 0.4, 0.25, 0.4), large=(0.7, 0.9, 1, 1.1, 1.5))
    reach = severity.constants(small=(1, 1, 1, 1, 1), large=(1, 2, 2, 3, 4))
    passes = severity.constants(small=(1, 1, 1, 2, 2), large=(2, 1, 3, 2, 2))
    taps = severity.pick(filters.gaussian_taps(deviations))

    def scatter(index: jax.Array, blurred: jax.Array) -> jax.Array:
        offsets = jnp.floor(reach * hash_random.signed(key, (2, *planes.shape[1:]), index))
        return filters.take_pixels(blurred, _copied_from(offsets.astype(int), reach))

    blurred = filters.grey_levels(filters.smooth(planes, taps)) / 255
    return filters.smooth(jax.lax.fori_loop(0, passes, scatter, blurred), taps)


def _copied_from(offsets: jax.Array, reach: jax.Array) -> jax.Array:
    """Each pixel's flat source [H, W] once all, from last to first, have copied a neighbour.

    A neighbour further on already holds a copy. Such chains are followed by doubling, for up to 32
    links; one in 10¹² is longer. With a reach of 1 no offset points forward.
    """
    _, height, width = offsets.shape
    rows, columns = jnp.indices((height, width))
    moves = (reach < rows) & (rows <= height - reach)
    moves &= (reach < columns) & (columns <= width - reach)
    own = rows * width + columns
    neighbour = own + moves * (offsets[0] * width + offsets[1])
    last = jax.lax.fori_loop(
        0,
        jnp.where(reach > 1, 5, 0),
        lambda _, link: filters.take_pixels(link[None], link)[0],
        jnp.maximum(own, neighbour),
    )
    return filters.take_pixels(neighbour[None], last)[0]


@corruption
def motion_blur(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    radii = severity.choose(small=(6, 6, 6, 8, 9), large=(10, 15, 15, 15, 20))
    deviations = severity.choose(small=(1, 1.5, 2, 2, 2.5), large=(3, 5, 8, 12, 15))
    taps = severity.pick(filters.streak_taps(radii, deviations))
    return filters.streak(planes, taps, 45 * hash_random.signed(key, ()))


@corruption
def zoom_blur(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    """The mean of the image and of its zooms by 1, 1 + step, 1 + 2 step, ..."""
    steps = severity.choose(small=(0.01,) * 5, large=(0.01, 0.01, 0.02, 0.02, 0.03))
    count = severity.constants(small=(7, 12, 16, 21, 26), large=(12, 16, 11, 13, 11))
    factors = [np.arange(1, 2, step)[:26] for step in steps]
    grids = severity.pick(filters.zoom_grid(factors, planes.shape))
    total = jax.lax.fori_loop(
        1, count, lambda index, total: total + filters.zoom(planes, grids[index]), 2 * planes
    )
    return total / (count + 1)
