"""Convolution, with gradients of our own on a CPU.

XLA's gradients of a convolution fall back to a slow kernel inside a compiled loop. Ours are
written as forward convolutions, which do not; strided ones are products of patches.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp

from shiftbench.methods import parallel

Padding = tuple[tuple[int, int], tuple[int, int]]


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
    rest = len(kernel) - 1 - padding[0][0]
    to_images = _plain(gradient, kernel[::-1, ::-1].swapaxes(2, 3), ((rest, rest), (rest, rest)))

    # Channels and examples change places, and the gradient serves as the kernel.
    to_kernel = _plain(images.transpose(3, 1, 2, 0), gradient.transpose(1, 2, 0, 3), padding)
    return to_images, to_kernel.transpose(1, 2, 0, 3)


_unstrided.defvjp(_forward, _backward)
