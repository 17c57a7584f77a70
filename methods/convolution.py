"""Convolution, with gradients of our own on a CPU.

XLA's gradients of a convolution fall back to a slow kernel inside a compiled loop. Ours are a
forward convolution and a matrix product, which do not.
"""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp

from shiftbench.methods import parallel

Padding = tuple[tuple[int, int], tuple[int, int]]

CHUNK_VALUES = 2**16


@dataclasses.dataclass(frozen=True)
class Convolve:
    """[N, H, W, C], [k, k, C, O] -> [N, H', W', O], with `pad` zeros on each side."""

    stride: int
    pad: int

    def __call__(self, images: jax.Array, kernel: jax.Array) -> jax.Array:
        stride, pad = self.stride, self.pad
        padding = ((pad, pad), (pad, pad))
        if not parallel.on_cpu():
            return _plain(images, kernel, padding, stride)
        if stride == 1:
            return _unstrided(images, kernel, padding)
        size = len(kernel)
        rows, columns = ((side + 2 * pad - size) // stride + 1 for side in images.shape[1:3])
        padded = jnp.pad(images, ((0, 0), *padding, (0, 0)))
        patches = [
            padded[:, i::stride, j::stride][:, :rows, :columns]
            for i in range(size)
            for j in range(size)
        ]
        return jnp.concatenate(patches, axis=-1) @ kernel.reshape(-1, kernel.shape[-1])


def _plain(images: jax.Array, kernel: jax.Array, padding: Padding, stride: int = 1) -> jax.Array:
    return jax.lax.conv_general_dilated(
        images, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _unstrided(images: jax.Array, kernel: jax.Array, padding: Padding) -> jax.Array:
    return _plain(images, kernel, padding)


def _forward(
    images: jax.Array, kernel: jax.Array, padding: Padding
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return _plain(images, kernel, padding), (images, kernel)


def _backward(
    padding: Padding, saved: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    images, kernel = saved
    size, _, inputs, outputs = kernel.shape
    rest = size - 1 - padding[0][0]
    to_images = _plain(gradient, kernel[::-1, ::-1].swapaxes(2, 3), ((rest, rest), (rest, rest)))

    def add_chunk(total: jax.Array, chunk: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        """The images' k row shifts times the gradient's k column shifts give all k × k taps."""
        x, g = jnp.pad(chunk[0], ((0, 0), *padding, (0, 0))), chunk[1]
        by_row = jnp.concatenate([x[:, i : i + g.shape[1]] for i in range(size)], axis=-1)
        by_column = jnp.concatenate(
            [jnp.pad(g, ((0, 0), (0, 0), (j, size - 1 - j), (0, 0))) for j in range(size)], axis=-1
        )
        return total + jnp.einsum("nhwa,nhwb->ab", by_row, by_column), None

    wanted = max(1, CHUNK_VALUES // math.prod(gradient.shape[1:]))
    together = max(count for count in range(1, wanted + 1) if len(images) % count == 0)
    chunks = tuple(x.reshape(-1, together, *x.shape[1:]) for x in (images, gradient))
    taps, _ = jax.lax.scan(
        add_chunk, jnp.zeros((size * inputs, size * outputs), images.dtype), chunks
    )
    return to_images, taps.reshape(size, inputs, size, outputs).swapaxes(1, 2)


_unstrided.defvjp(_forward, _backward)
