"""Convolution and 2×2 max-pooling as one matrix product.

XLA's convolution is slow in the kernel's gradient on a CPU, and gains nothing from batching
members on a GPU. Matrix products have neither fault. Inside, examples lie along the last axis, so
that each patch is cut in long contiguous runs however few the channels.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np


def convolve_windows(images: jax.Array, kernel: jax.Array) -> jax.Array:
    """An unpadded convolution, with its outputs grouped by pooling window.

    Shapes: [N, H, W, C], [k, k, C, O] with odd k -> [N, (H-k+1)//2, (W-k+1)//2, 4, O].
    """
    count, height, width, inputs = images.shape
    size, _, _, outputs = kernel.shape
    span = (size + 1) // 2
    rows, columns = height // 2 - span + 1, width // 2 - span + 1

    # Each 2×2 block of pixels becomes channels, so that a window's patch is span × span blocks.
    blocks = images[:, : height // 2 * 2, : width // 2 * 2]
    blocks = blocks.reshape(count, height // 2, 2, width // 2, 2, inputs)
    blocks = blocks.transpose(2, 4, 5, 1, 3, 0).reshape(4 * inputs, height // 2, width // 2, count)
    across = jnp.concatenate([blocks[:, :, j : j + columns] for j in range(span)])
    patches = jnp.concatenate([across[:, i : i + rows] for i in range(span)])

    # One copy of the kernel for each place in the window, padded to the patch's size.
    moves = [np.eye(size + 1, size, -x) for x in (0, 1)]
    placing = np.concatenate([np.kron(down, right) for down in moves for right in moves])
    placed = jnp.asarray(placing, kernel.dtype) @ kernel.reshape(size * size, -1)
    placed = placed.reshape(4, span, 2, span, 2, inputs, outputs).transpose(0, 6, 1, 3, 2, 4, 5)

    # Merged axes are faster, but cannot stay split between devices along the last of them.
    if jax.local_device_count() == 1:
        patches = patches.reshape(len(patches), -1)
    product = jnp.tensordot(placed.reshape(4 * outputs, -1), patches, 1)
    return product.reshape(4, outputs, rows, columns, count).transpose(4, 2, 3, 0, 1)


def rectify_and_pool(windows: jax.Array, bias: jax.Array) -> jax.Array:
    """Bias, ReLU and each window's maximum: [N, H, W, 4, O], [O] -> [N, H, W, O].

    A tie sends the gradient to the window's first place, as max-pooling does.
    """
    count, rows, columns, _, outputs = windows.shape
    corners = windows.transpose(3, 4, 1, 2, 0).reshape(2, 2, outputs, rows, columns, count)
    return jax.nn.relu(_largest((0, 1), corners) + bias[:, None, None, None]).transpose(3, 1, 2, 0)


def rectify_and_pool_pixels(pixels: jax.Array, bias: jax.Array) -> jax.Array:
    """The same for a plain convolution's outputs: [N, H, W, O], [O] -> [N, H//2, W//2, O]."""
    count, height, width, outputs = pixels.shape
    whole = pixels[:, : height // 2 * 2, : width // 2 * 2]
    corners = whole.reshape(count, height // 2, 2, width // 2, 2, outputs)
    return jax.nn.relu(_largest((2, 4), corners) + bias)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _largest(axes: tuple[int, int], corners: jax.Array) -> jax.Array:
    """The maximum over two axes of length 2."""
    return _largest_and_place(axes, corners)[0]


def _largest_and_place(axes: tuple[int, int], corners: jax.Array) -> tuple[jax.Array, jax.Array]:
    a, b, c, d = (
        x for row in jnp.unstack(corners, axis=axes[0]) for x in jnp.unstack(row, axis=axes[1] - 1)
    )
    upper, lower = jnp.maximum(a, b), jnp.maximum(c, d)
    place = jnp.where(upper >= lower, jnp.where(a >= b, 0, 1), jnp.where(c >= d, 2, 3))
    return jnp.maximum(upper, lower), place.astype(jnp.int8)


def _route_gradient(
    axes: tuple[int, int], place: jax.Array, gradient: jax.Array
) -> tuple[jax.Array]:
    others = [axis for axis in range(gradient.ndim + 2) if axis not in axes]
    places = np.expand_dims(np.arange(4, dtype=np.int8).reshape(2, 2), others)
    return (jnp.where(jnp.expand_dims(place, axes) == places, jnp.expand_dims(gradient, axes), 0),)


_largest.defvjp(_largest_and_place, _route_gradient)
