"""Noise, drawn for each channel of each pixel."""

import jax
import jax.numpy as jnp

from shiftbench.core import hash_random
from shiftbench.datasets.shifts.corruptions.severity import Severity, corruption


@corruption
def gaussian_noise(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    deviation = severity.constants(
        small=(0.04, 0.06, 0.08, 0.09, 0.10), large=(0.08, 0.12, 0.18, 0.26, 0.38)
    )
    return planes + deviation * hash_random.normal(key, planes.shape)


@corruption
def shot_noise(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    photons = severity.constants(small=(500, 250, 100, 75, 50), large=(60, 25, 12, 5, 3))
    return hash_random.poisson(key, photons * planes) / photons


@corruption
def impulse_noise(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    share = severity.constants(
        small=(0.01, 0.02, 0.03, 0.05, 0.07), large=(0.03, 0.06, 0.09, 0.17, 0.27)
    )
    draw = hash_random.uniform(key, planes.shape)
    return jnp.where(draw < share, draw < share / 2, planes)


@corruption
def speckle_noise(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    deviation = severity.constants(
        small=(0.06, 0.1, 0.12, 0.16, 0.2), large=(0.15, 0.2, 0.35, 0.45, 0.6)
    )
    return planes * (1 + deviation * hash_random.normal(key, planes.shape))
