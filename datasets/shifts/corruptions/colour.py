"""Changes of colour. Those in HSV keep the hue, so they need no conversion."""

import functools

import jax
import jax.numpy as jnp

from shiftbench.datasets.shifts.corruptions.filters import luma
from shiftbench.datasets.shifts.corruptions.severity import Severity, corruption


@corruption
def brightness(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    """Add to HSV's value."""
    gain = severity.constants(small=(0.05, 0.1, 0.15, 0.2, 0.3), large=(0.1, 0.2, 0.3, 0.4, 0.5))
    value = functools.reduce(jnp.maximum, planes)
    return jnp.minimum(value + gain, 1) * jnp.where(value > 0, planes / value, 1)


@corruption
def saturate(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    """Scale HSV's saturation and add to it. The hue of grey is red."""
    scale = severity.constants(small=(0.3, 0.1, 1.5, 2, 2.5), large=(0.3, 0.1, 2, 5, 20))
    gain = severity.pick((0, 0, 0, 0.1, 0.2))
    value = functools.reduce(jnp.maximum, planes)
    chroma = value - functools.reduce(jnp.minimum, planes)
    saturation = jnp.minimum(scale * jnp.where(value > 0, chroma / value, 0) + gain, 1)
    red = jnp.array([0.0, 1.0, 1.0])[:, None, None]
    rgb = value * (1 - saturation * jnp.where(chroma > 1e-6, (value - planes) / chroma, red))
    return rgb if len(planes) == 3 else luma(rgb)


@corruption
def contrast(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    kept = severity.constants(small=(0.75, 0.5, 0.4, 0.3, 0.15), large=(0.4, 0.3, 0.2, 0.1, 0.05))
    mean = planes.mean(axis=(1, 2), keepdims=True)
    return mean + kept * (planes - mean)
