"""What a JPEG file loses (ITU-T T.81), with libjpeg's quality scale and 4:2:0 chroma."""

import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.datasets.shifts.corruptions.filters import LUMA, round_down
from shiftbench.datasets.shifts.corruptions.severity import Severity, corruption

LUMA_STEPS = np.array(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ]
)
CHROMA_STEPS = np.pad(
    [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]],
    (0, 4),
    constant_values=99,
)
TO_YCBCR = np.array([LUMA, ([0, 0, 1] - LUMA) / 1.772, ([1, 0, 0] - LUMA) / 1.402])


@corruption
def jpeg_compression(key: jax.Array, planes: jax.Array, severity: Severity) -> jax.Array:
    quality = severity.constants(small=(80, 65, 58, 50, 40), large=(25, 18, 15, 10, 7))
    if len(planes) == 1:
        return _quantised(_nearest(255 * planes) - 128, LUMA_STEPS, quality) / 255 + 128 / 255
    _, height, width = planes.shape
    ycbcr = _nearest(_mixed(TO_YCBCR, 255 * planes))
    grey = _quantised(ycbcr[:1] - 128, LUMA_STEPS, quality) + 128
    halved = _quantised(_halved(ycbcr[1:]), CHROMA_STEPS, quality)
    halved = halved[:, : (height + 1) // 2, : (width + 1) // 2]
    doubled = jax.image.resize(halved, (2, 2 * halved.shape[1], 2 * halved.shape[2]), "linear")
    decoded = jnp.concatenate([grey, jnp.round(doubled[:, :height, :width])])
    return _nearest(_mixed(np.linalg.inv(TO_YCBCR), decoded)) / 255


def _mixed(matrix: np.ndarray, planes: jax.Array) -> jax.Array:
    first, second, third = (matrix[:, i, None, None] * planes[i] for i in range(3))
    return first + second + third


def _halved(chroma: jax.Array) -> jax.Array:
    """Means of 2 × 2 pixels. Like libjpeg, fill the last block first and round ties by turns."""
    _, height, width = chroma.shape
    padded = jnp.pad(chroma, ((0, 0), (0, height % 2), (0, -width % 16)), mode="edge")
    rows = padded[:, ::2] + padded[:, 1::2]
    sums = rows[..., ::2] + rows[..., 1::2]
    return jnp.floor((sums + 1 + np.arange(sums.shape[-1]) % 2) / 4)


def _quantised(planes: jax.Array, table: np.ndarray, quality: jax.Array) -> jax.Array:
    """Round the cosine coefficients of each 8 × 8 block of values from -128 to 127."""
    percent = jnp.where(quality < 50, 5000 // quality, 200 - 2 * quality)
    steps = jnp.clip((table.ravel() * percent + 50) // 100, 1, 255)
    cosines = np.cos(np.arange(8)[:, None] * (np.arange(8) + 0.5) * np.pi / 8)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    basis = np.kron(cosines, cosines)

    count, height, width = planes.shape
    padded = jnp.pad(planes, ((0, 0), (0, -height % 8), (0, -width % 8)), mode="edge")
    blocks = padded.reshape(count, padded.shape[1] // 8, 8, -1, 8).swapaxes(2, 3)
    coefficients = blocks.reshape(-1, 64) @ basis.T
    rounded = jnp.sign(coefficients) * _nearest(jnp.abs(coefficients) / steps) * steps
    decoded = (rounded @ basis).reshape(blocks.shape).swapaxes(2, 3).reshape(padded.shape)
    return jnp.clip(_nearest(decoded[:, :height, :width]), -128, 127)


def _nearest(values: jax.Array) -> jax.Array:
    return round_down(values + 0.5)
