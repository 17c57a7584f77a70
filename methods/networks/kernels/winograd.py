"""A 3×3 convolution with a quarter of the multiplications: F(4×4, 3×3) of Lavin and Gray (2016).

Tiles of 6×6 pixels and the kernel move to a basis in which convolution is a product at each of 36
points. The changes of basis are matrix products too, and pay off only for wide layers.
"""

import jax
import jax.numpy as jnp
import numpy as np

TILE, PATCH = 4, 6


def _powers(terms: int) -> np.ndarray:
    """Evaluates a polynomial at infinity, and at five points that keep rounding errors small."""
    return np.vstack([np.vander([0, 1, -1, 0.5, -2], terms, increasing=True), np.eye(terms)[-1]])


FROM_PATCH = np.linalg.inv(_powers(PATCH)).T
FROM_KERNEL = np.kron(_powers(3), _powers(3))
TO_TILE = _powers(TILE).T


def transformed(kernel: jax.Array) -> jax.Array:
    """[3, 3, C, O] -> [36, C, O]."""
    return _along_first(FROM_KERNEL, kernel.reshape(9, *kernel.shape[2:]))


def convolve(images: jax.Array, kernel: jax.Array, pad: int) -> jax.Array:
    """[N, H, W, C] and a `transformed` kernel -> [N, H + 2 pad - 2, W + 2 pad - 2, O]."""
    count, height, width, inputs = images.shape
    rows, columns = height + 2 * pad - 2, width + 2 * pad - 2
    down, across = -(-rows // TILE), -(-columns // TILE)

    # Overlapping rows are copied out, and overlapping columns are left to a banded matrix.
    padded = jnp.pad(images, ((0, 0), (pad, TILE * (down + 1) - height - pad), (0, 0), (0, 0)))
    strips = padded.reshape(count, down + 1, TILE, width, inputs).transpose(2, 3, 1, 0, 4)
    patches = jnp.concatenate([strips[:, :, :-1], strips[: PATCH - TILE, :, 1:]])
    picks = np.stack([np.eye(PATCH, width, TILE * x - pad) for x in range(across)])
    banded = (FROM_PATCH @ picks).swapaxes(0, 1).reshape(-1, width)
    points = _along_second(banded, _along_first(FROM_PATCH, patches))

    products = points.reshape(PATCH**2, -1, inputs) @ kernel
    products = products.reshape(PATCH, PATCH, across, down, count, -1)
    tiles = _along_second(TO_TILE, _along_first(TO_TILE, products)).transpose(4, 3, 0, 2, 1, 5)
    return tiles.reshape(count, down * TILE, across * TILE, -1)[:, :rows, :columns]


def _along_first(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    product = jnp.asarray(matrix, x.dtype) @ x.reshape(len(x), -1)
    return product.reshape(len(matrix), *x.shape[1:])


def _along_second(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    """A matrix for each index of the first axis keeps XLA from transposing `x`."""
    matrices = jnp.broadcast_to(jnp.asarray(matrix, x.dtype), (len(x), *matrix.shape))
    return (matrices @ x.reshape(*x.shape[:2], -1)).reshape(len(x), len(matrix), *x.shape[2:])
