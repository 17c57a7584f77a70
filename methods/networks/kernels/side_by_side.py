"""A convolution that `vmap` turns into one dense convolution, with the members in the channels.

JAX's own rule makes a grouped convolution, which a GPU runs more slowly than a member at a time.
A block-diagonal kernel multiplies the arithmetic by the number of members, but a narrow network's
time goes into launching kernels, and their number stays nearly that of one member.

A NaN times the kernel's zeros would reach the other members. So it goes through the convolution
as a huge finite number, and each huge result is turned back into a NaN.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

Bilinear = Callable[[jax.Array, jax.Array], jax.Array]
Pair = tuple[jax.Array, jax.Array]

HUGE = 2.0**64
"""No sound value is this large: its square overflows float32."""

STAND_IN = 2.0**100
"""For a NaN or a huge value. It stays huge when a small weight multiplies it."""


def convolve(plain: Bilinear, images: jax.Array, kernel: jax.Array) -> jax.Array:
    """`plain(images, kernel)`, a convolution [N, H, W, C], [k, k, C, O] -> [N, H', W', O]."""
    # `vmap` may apply the rule after the caller's context has ended.
    precision = jax.config.values["jax_default_matmul_precision"]

    def precise(images: jax.Array, kernel: jax.Array) -> jax.Array:
        with jax.default_matmul_precision(precision):
            return plain(images, kernel)

    return _convolve(precise, images, kernel)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _convolve(plain: Bilinear, images: jax.Array, kernel: jax.Array) -> jax.Array:
    return _with_rule(plain, _join, _block_diagonal, _split)(images, kernel)


def _forward(plain: Bilinear, images: jax.Array, kernel: jax.Array) -> tuple[jax.Array, Pair]:
    return _convolve(plain, images, kernel), (images, kernel)


def _backward(plain: Bilinear, saved: Pair, gradient: jax.Array) -> Pair:
    images, kernel = saved
    pixels, taps = images.shape[:3], kernel.shape[:2]

    def to_images(gradient: jax.Array, kernel: jax.Array) -> jax.Array:
        like = jax.ShapeDtypeStruct((*pixels, kernel.shape[2]), kernel.dtype)
        return jax.linear_transpose(lambda x: plain(x, kernel), like)(gradient)[0]

    def to_kernel(images: jax.Array, gradient: jax.Array) -> jax.Array:
        like = jax.ShapeDtypeStruct((*taps, images.shape[3], gradient.shape[3]), images.dtype)
        return jax.linear_transpose(lambda x: plain(images, x), like)(gradient)[0]

    return (
        _with_rule(to_images, _join, _block_diagonal, _split)(gradient, kernel),
        _with_rule(to_kernel, _join, _join, _diagonal_blocks)(images, gradient),
    )


_convolve.defvjp(_forward, _backward)


def _with_rule(
    product: Bilinear,
    pack_left: Callable[[jax.Array], jax.Array],
    pack_right: Callable[[jax.Array], jax.Array],
    unpack: Callable[[jax.Array, int], jax.Array],
) -> Bilinear:
    """`product`, whose `vmap` packs the members of each factor into one, and unpacks the result."""
    batchable = custom_vmap(product)

    @batchable.def_vmap
    def rule(
        members: int, mapped: list[bool], left: jax.Array, right: jax.Array
    ) -> tuple[jax.Array, bool]:
        # With a shared factor, JAX's own rule is dense already. float16 has no room for STAND_IN.
        if not all(mapped) or left.dtype == jnp.float16:
            return jax.vmap(product, [0 if x else None for x in mapped])(left, right), True
        result = unpack(batchable(pack_left(left), pack_right(right)), members)
        return jnp.where(jnp.abs(result) < HUGE, result, jnp.nan), True

    return batchable


def _join(images: jax.Array) -> jax.Array:
    """[M, N, H, W, C] -> [N, H, W, M × C], all finite."""
    finite = jnp.where(jnp.abs(images) < HUGE, images, STAND_IN)
    return jnp.moveaxis(finite, 0, 3).reshape(*images.shape[1:4], -1)


def _split(images: jax.Array, members: int) -> jax.Array:
    """[N, H, W, M × C] -> [M, N, H, W, C]."""
    return jnp.moveaxis(images.reshape(*images.shape[:3], members, -1), 3, 0)


def _block_diagonal(kernels: jax.Array) -> jax.Array:
    """[M, k, k, C, O] -> [k, k, M × C, M × O]."""
    members, rows, columns, inputs, _ = kernels.shape
    own = jnp.eye(members, dtype=bool)[:, None, :, None]
    blocks = jnp.where(own, jnp.moveaxis(kernels, 0, 2)[..., None, :], 0)
    return blocks.reshape(rows, columns, members * inputs, -1)


def _diagonal_blocks(kernel: jax.Array, members: int) -> jax.Array:
    """[k, k, M × C, M × O] -> [M, k, k, C, O]."""
    rows, columns, inputs, _ = kernel.shape
    blocks = kernel.reshape(rows, columns, members, inputs // members, members, -1)
    return jnp.stack([blocks[:, :, member, :, member] for member in range(members)])
