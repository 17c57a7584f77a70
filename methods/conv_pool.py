"""Convolution and 2×2 max-pooling as one matrix product.

XLA's convolution is slow in the kernel's gradient on a CPU, and gains nothing from batching
members on a GPU. Matrix products have neither fault. Inside, examples lie along the last axis, so
that each patch is cut in long contiguous runs however few the channels.
"""

import jax
import jax.numpy as jnp

WINDOW = ((0, 0), (0, 1), (1, 0), (1, 1))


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
    patches = jnp.concatenate(
        [blocks[:, i : i + rows, j : j + columns] for i in range(span) for j in range(span)]
    )

    # One copy of the kernel for each place in the window, padded to the patch's size.
    placed = jnp.stack(
        [jnp.pad(kernel, ((i, 1 - i), (j, 1 - j), (0, 0), (0, 0))) for i, j in WINDOW]
    )
    placed = placed.reshape(4, span, 2, span, 2, inputs, outputs).transpose(0, 6, 1, 3, 2, 4, 5)

    product = placed.reshape(4 * outputs, -1) @ patches.reshape(len(patches), -1)
    return product.reshape(4, outputs, rows, columns, count).transpose(4, 2, 3, 0, 1)


def rectify_and_pool(windows: jax.Array, bias: jax.Array) -> jax.Array:
    """Bias, ReLU and each window's maximum: [N, H, W, 4, O], [O] -> [N, H, W, O].

    A tie sends the gradient to the window's first place, as max-pooling does.
    """
    largest = _largest_of_four(windows.transpose(3, 4, 1, 2, 0))
    return jax.nn.relu(largest + bias[:, None, None, None]).transpose(3, 1, 2, 0)


@jax.custom_vjp
def _largest_of_four(values: jax.Array) -> jax.Array:
    return _largest_and_place(values)[0]


def _largest_and_place(values: jax.Array) -> tuple[jax.Array, jax.Array]:
    a, b, c, d = values
    upper, lower = jnp.maximum(a, b), jnp.maximum(c, d)
    place = jnp.where(upper >= lower, jnp.where(a >= b, 0, 1), jnp.where(c >= d, 2, 3))
    return jnp.maximum(upper, lower), place.astype(jnp.int8)


def _route_gradient(place: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    chosen = place[None] == jnp.arange(4, dtype=jnp.int8).reshape(4, 1, 1, 1, 1)
    return (jnp.where(chosen, gradient[None], 0),)


_largest_of_four.defvjp(_largest_and_place, _route_gradient)
