"""The MNIST shifts of Ovadia et al. (2019), for one [H, W, C] image in [0, 1]."""

import jax
import jax.numpy as jnp
import numpy as np


def translate(key: jax.Array, image: jax.Array, pixels: jax.Array) -> jax.Array:
    """Roll to the right; what leaves on one side comes back on the other. Fractions blend."""
    whole, fraction = jnp.divmod(pixels, 1)
    rolled = jnp.roll(image, whole.astype(int), axis=1)
    return rolled + fraction * (jnp.roll(rolled, 1, axis=1) - rolled)


def rotate(key: jax.Array, image: jax.Array, degrees: jax.Array) -> jax.Array:
    """Turn anticlockwise about the centre, by cubic splines, with black corners.

    Equals `scipy.ndimage.rotate(reshape=False)`, clipped to [0, 1].
    """
    height, width, _ = image.shape
    middle_row, middle_column = (height - 1) / 2, (width - 1) / 2
    down = jnp.arange(height)[:, None] - middle_row
    right = jnp.arange(width)[None, :] - middle_column
    sin, cos = jnp.sin(jnp.radians(degrees)), jnp.cos(jnp.radians(degrees))
    rows, row_weights = _spline_taps(middle_row + cos * down + sin * right, height)
    columns, column_weights = _spline_taps(middle_column - sin * down + cos * right, width)

    coefficients = jnp.einsum(
        "ih,hwc,jw->ijc", _spline_prefilter(height), image, _spline_prefilter(width)
    )
    pixels = coefficients.reshape(height * width, -1)
    turned = jnp.zeros_like(image)
    for row, column in np.ndindex(4, 4):  # One gather of all 16 would be stored, and transposed.
        tap = pixels.at[rows[row] * width + columns[column]].get(mode="promise_in_bounds")
        turned += (row_weights[row] * column_weights[column])[..., None] * tap
    return jnp.clip(turned, 0.0, 1.0)


def _spline_taps(position: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
    """The four knots around each position and their weights, [4, H, W]; none outside the image."""
    knots = jnp.floor(position) + jnp.arange(-1, 3)[:, None, None]
    distance = jnp.abs(position - knots)
    weights = (jnp.maximum(2 - distance, 0) ** 3 - 4 * jnp.maximum(1 - distance, 0) ** 3) / 6
    # The slack keeps the border at right angles, where float32 sines are not exactly 0.
    inside = jnp.abs(position - (size - 1) / 2) <= (size - 1) / 2 + 1e-6 * size
    mirrored = size - 1 - jnp.abs(size - 1 - jnp.abs(knots))
    return jnp.clip(mirrored, 0, size - 1).astype(int), weights * inside


def _spline_prefilter(size: int) -> np.ndarray:
    """The matrix that takes samples to cubic B-spline coefficients, with mirrored ends."""
    neighbours = np.pad(np.eye(size), ((1, 1), (0, 0)), mode="reflect")
    return np.linalg.inv((neighbours[:-2] + 4 * neighbours[1:-1] + neighbours[2:]) / 6)
