"""Snow, frost and fog."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.core import hash_random
from shiftbench.datasets.shifts.corruptions import filters
from shiftbench.datasets.shifts.corruptions.severity import Severity, corruption

FROST_COLOUR, FROST_DEVIATIONS = (145, 168, 179), (0.07, 0.17)
"""The mean of the original's photographs, and the range of their standard deviations."""


@corruption
def snow(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    """Streaked flakes over a whitened image."""
    mean = severity.constants(small=(0.1, 0.1, 0.15, 0.25, 0.3), large=(0.1, 0.2, 0.55, 0.55, 0.55))
    deviation = severity.constants(small=(0.2, 0.2, 0.3, 0.3, 0.3), large=(0.3,) * 5)
    sizes = severity.choose(small=(1, 1, 1.75, 2.25, 1.25), large=(3, 2, 4, 4.5, 2.5))
    cut = severity.constants(small=(0.6, 0.5, 0.55, 0.6, 0.65), large=(0.5, 0.5, 0.9, 0.85, 0.85))
    radii = severity.choose(small=(8, 10, 10, 12, 14), large=(10, 12, 12, 12, 12))
    lengths = severity.choose(small=(3, 4, 4, 6, 12), large=(4, 4, 8, 8, 12))
    kept = severity.constants(small=(0.95, 0.9, 0.9, 0.85, 0.8), large=(0.8, 0.7, 0.7, 0.65, 0.55))

    field = mean + deviation * hash_random.normal(key, (1, *planes.shape[1:]))
    field = filters.zoom(field, severity.pick(filters.zoom_grid(sizes, planes.shape)))
    flakes = filters.grey_levels(jnp.where(field < cut, 0, field)) / 255
    taps = severity.pick(filters.streak_taps(radii, lengths))
    flakes = filters.streak(flakes, taps, 45 * hash_random.signed(key, (), 1) - 90)
    whitened = kept * planes + (1 - kept) * jnp.maximum(planes, 1.5 * filters.luma(planes) + 0.5)
    return whitened + flakes + flakes[:, ::-1, ::-1]


@corruption
def frost(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    """Blend with a random part of a generated pane of ice, where the original has photographs."""
    kept = severity.constants(small=(1, 1, 0.9, 0.85, 0.75), large=(1, 0.8, 0.7, 0.65, 0.6))
    added = severity.constants(small=(0.2, 0.3, 0.4, 0.4, 0.45), large=(0.4, 0.6, 0.7, 0.7, 0.75))
    pane = _ice(shrink=5 if severity.small else 1)
    _, height, width = planes.shape
    top, left, strength = hash_random.uniform(key, (3,))
    corner = [(share * len(pane)).astype(int) for share in (top, left)]
    tiled = np.pad(pane, ((0, height), (0, width)), mode="wrap")
    low, high = FROST_DEVIATIONS
    ice = (low + strength * (high - low)) * jax.lax.dynamic_slice(tiled, corner, (height, width))
    return kept * planes + added * jnp.clip(filters.paint(FROST_COLOUR, planes) + ice, 0, 1)


@functools.cache
def _ice(shrink: int, side: int = 640, stems: int = 500) -> np.ndarray:
    """A periodic pane of feathered needles over clouds, with mean 0 and standard deviation 1."""
    random = np.random.default_rng(0)
    heading = np.exp(2j * np.pi * random.random((stems, 1, 1)))
    length = random.uniform(20, 90, (stems, 1, 1))
    root = side * random.random((stems, 1, 2)).view(complex)
    forks, along = np.linspace(0, 1, 12)[:, None], np.linspace(0, 1, 24)
    turn = np.exp(1j * np.pi / 3 * (-1) ** np.arange(12))[:, None]
    barbs = forks + 0.3 * (1 - forks) * turn * along
    feather = np.concatenate([barbs, np.linspace(0, 1, 144).reshape(6, 24)])
    points = (root + length * heading * feather).ravel()
    needles = np.histogram2d(points.real % side, points.imag % side, side, [(0, side)] * 2)[0]

    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))

    def filtered(field: np.ndarray, gain: np.ndarray) -> np.ndarray:
        result = np.fft.irfft2(np.fft.rfft2(field) * gain)
        return (result - result.mean()) / result.std()

    pane = filtered(np.sqrt(needles), np.exp(-10 * frequency**2))
    pane += filtered(random.normal(size=(side, side)), (frequency + 2 / side) ** -1.5)
    pane = pane.reshape(side // shrink, shrink, -1, shrink).mean(axis=(1, 3))
    return (pane / pane.std()).astype(np.float32)


@corruption
def fog(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    density = severity.constants(small=(0.2, 0.5, 0.75, 1, 1.5), large=(1.5, 2, 2.5, 2.5, 3))
    decay = severity.constants(small=(3, 3, 2.5, 2, 1.75), large=(2, 2, 1.7, 1.5, 1.4))
    _, height, width = planes.shape
    cloud = _plasma(key, (max(height, width, 2) - 1).bit_length(), decay)[:height, :width]
    brightest = planes.max()
    return (planes + density * cloud) * brightest / (brightest + density)


def _plasma(key: jax.Array, levels: int, decay: jax.Array) -> jax.Array:
    """A periodic diamond-square fractal of side 2^levels, scaled to [0, 1]."""
    cloud = jnp.zeros((1, 1))
    for level in range(levels):
        side = len(cloud)
        noise = hash_random.signed(key, (3, side, side), level) * decay ** (-2.0 * level)
        # Products with these matrices are means of neighbours that XLA computes only once.
        ahead = (jnp.eye(side) + jnp.roll(jnp.eye(side), 1, axis=1)) / 2
        below = ahead @ cloud
        centres = below @ ahead.T + noise[0]
        tops = (cloud @ ahead.T + ahead.T @ centres) / 2 + noise[1]
        lefts = (below + centres @ ahead) / 2 + noise[2]
        quarters = jnp.array([[cloud, tops], [lefts, centres]])
        cloud = quarters.transpose(2, 0, 3, 1).reshape(2 * side, 2 * side)
    return (cloud - cloud.min()) / (cloud.max() - cloud.min())
