"""Convolution, arranged for XLA's one fast kernel on a CPU.

That kernel takes only forward convolutions with more than 16 channels. So narrow layers compute
two neighbouring pixels as one, and both gradients are written as forward convolutions. Wide
layers save multiplications by Winograd's method.
"""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.core import devices
from shiftbench.methods.networks.kernels import side_by_side, winograd

Pair = tuple[int, int]

NARROW = 16

WIDE = 32 * 64
"""From this many pairs of an input and an output channel, Winograd's method is the faster."""


@dataclasses.dataclass(frozen=True)
class Convolve:
    """[N, H, W, C], [k, k, C, O] -> [N, H', W', O], with `pad` zeros on each side."""

    stride: int
    pad: int

    def __call__(self, images: jax.Array, kernel: jax.Array) -> jax.Array:
        rows, columns = (
            (x + 2 * self.pad - len(kernel)) // self.stride + 1 for x in images.shape[1:3]
        )
        if devices.on_cpu():
            return _arranged(self.stride, self.pad, (rows, columns), images, kernel)
        strides = self.stride, self.stride
        plain = functools.partial(_plain, pad=self.pad, size=(rows, columns), strides=strides)
        return side_by_side.convolve(plain, images, kernel)


def _plain(
    images: jax.Array,
    kernel: jax.Array,
    pad: int,
    size: Pair,
    *,
    strides: Pair = (1, 1),
    dilation: Pair = (1, 1),
) -> jax.Array:
    """XLA's convolution, with `pad` zeros before the images and enough after to give `size`."""
    reach = (np.array(size) - 1) * strides + (np.array(kernel.shape[:2]) - 1) * dilation + 1
    padding = [(pad, int(after)) for after in reach - pad - images.shape[1:3]]
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(images, kernel, strides, padding, None, dilation, layout)


def _fastest(stride: int, pad: int, size: Pair, images: jax.Array, kernel: jax.Array) -> jax.Array:
    # Winograd's sums would lose too many of bfloat16's few digits.
    wide = math.prod(kernel.shape[2:]) >= WIDE and images.dtype == jnp.float32
    if wide and stride == 1 and len(kernel) == 3:
        transformed = winograd.transformed(kernel)
        count, height, width, inputs = images.shape
        group = _group(count, 32 * inputs / (height * width))
        groups = images.reshape(-1, group, height, width, inputs)
        outputs = jax.lax.map(lambda x: winograd.convolve(x, transformed, pad), groups)
    else:
        pixels = _pixels_together(size, kernel.shape[-1])
        spread, fewer = _spread(kernel, stride, pixels), (size[0], size[1] // pixels)
        outputs = _plain(images, spread, pad, fewer, strides=(stride, stride * pixels))
    return outputs.reshape(len(images), *size, -1)


def _group(count: int, wanted: float) -> int:
    """The divisor of `count` nearest to `wanted`, the number of images that stay in the cache."""
    divisors = [x for x in range(1, count + 1) if count % x == 0]
    return min(divisors, key=lambda x: abs(math.log(x / wanted)))


def _pixels_together(size: Pair, channels: int) -> int:
    return 2 if channels <= NARROW and size[1] % 2 == 0 else 1


def _spread(kernel: jax.Array, stride: int, pixels: int) -> jax.Array:
    """Widen the kernel so that one step gives `pixels` neighbouring outputs, as channels."""
    moves = [(stride * x, stride * (pixels - 1 - x)) for x in range(pixels)]
    return jnp.concatenate([jnp.pad(kernel, ((0, 0), x, (0, 0), (0, 0))) for x in moves], axis=-1)


_arranged = jax.custom_vjp(_fastest, nondiff_argnums=(0, 1, 2))


def _forward(
    stride: int, pad: int, size: Pair, images: jax.Array, kernel: jax.Array
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return _fastest(stride, pad, size, images, kernel), (images, kernel)


def _backward(
    stride: int, pad: int, size: Pair, saved: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    images, kernel = saved
    to_images = _input_gradient(stride, pad, images.shape, kernel, gradient)
    return to_images, _kernel_gradient(stride, pad, images, kernel, gradient)


_arranged.defvjp(_forward, _backward)


def _input_gradient(
    stride: int, pad: int, shape: tuple[int, ...], kernel: jax.Array, gradient: jax.Array
) -> jax.Array:
    """The transposed convolution, as a forward one with outputs for a stride × stride block."""
    count, height, width, inputs = shape
    before = (len(kernel) - 1 - pad) // stride
    taps = before + 1 + (pad + stride - 1) // stride
    margin = (pad + stride * (before + 1) - len(kernel), stride * (taps - before - 1) - pad)
    mirrored = jnp.pad(kernel[::-1, ::-1], (margin, margin, (0, 0), (0, 0)))
    shares = mirrored.reshape(taps, stride, taps, stride, inputs, -1)[:, ::-1, :, ::-1]
    shares = shares.transpose(0, 2, 5, 1, 3, 4).reshape(taps, taps, kernel.shape[-1], -1)

    rows, columns = -(-height // stride), -(-width // stride)
    blocks = _fastest(1, before, (rows, columns), gradient, shares)
    pixels = blocks.reshape(count, rows, columns, stride, -1).swapaxes(2, 3)
    return pixels.reshape(count, rows * stride, columns * stride, inputs)[:, :height, :width]


def _kernel_gradient(
    stride: int, pad: int, images: jax.Array, kernel: jax.Array, gradient: jax.Array
) -> jax.Array:
    """A forward convolution of the images with `gradient`, channels and examples swapped."""
    count, rows, columns, outputs = gradient.shape
    pixels = _pixels_together((rows, columns), outputs)
    spread, gather = jax.vjp(functools.partial(_spread, stride=stride, pixels=pixels), kernel)

    taps, dilation = (len(spread), spread.shape[1]), (stride, stride * pixels)
    group = _group(count, min(16, max(4, 2**17 / math.prod(images.shape[1:]))))
    take = functools.partial(jax.lax.dynamic_slice_in_dim, allow_negative_indices=False)

    def add(index: jax.Array, total: jax.Array) -> jax.Array:
        inputs = take(images, index * group, group).transpose(3, 1, 2, 0)
        signal = take(gradient, index * group, group).reshape(group, rows, columns // pixels, -1)
        return total + _plain(inputs, signal.transpose(1, 2, 0, 3), pad, taps, dilation=dilation)

    zeros = jnp.zeros_like(spread, jnp.float32).transpose(2, 0, 1, 3)
    total = jax.lax.fori_loop(0, count // group, add, zeros)
    return gather(total.transpose(1, 2, 0, 3).astype(kernel.dtype))[0]
