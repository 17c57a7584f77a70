"""Random fields from a hash of the key and the position.

On a CPU `jax.random` takes longer, to compile and to run, than the corruption or the layer that it
serves, whereas this hash fuses with the arithmetic around it. Draws from one key are independent if
their `stream`s differ.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

Stream = int | jax.Array

SUMMED_BELOW, SUMMED_TERMS = 8, 28
"""Below this Poisson rate the CDF is summed, over so many terms that the rest is 1e-8."""


def branch(key: jax.Array, index: int) -> jax.Array:
    """Derive an independent key for `index`: a cheaper `jax.random.fold_in`."""
    words = jax.random.key_data(key)
    first = _mix(words[0] ^ _offset(words, index + 1))
    # Fused, the hashes of nested branches would be repeated at each level; compiling would not end.
    words = jax.lax.optimization_barrier(jnp.stack([first, _mix(words[1] + first)]))
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def uniform(key: jax.Array, shape: tuple[int, ...], stream: Stream = 0) -> jax.Array:
    """Uniform on the open interval (0, 1), with 23 bits."""
    words = jax.random.key_data(key)
    positions = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
    bits = _mix(_mix(positions + words[0]) ^ _offset(words, stream))
    return ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) / 2**23


def signed(key: jax.Array, shape: tuple[int, ...], stream: Stream = 0) -> jax.Array:
    """Uniform on (-1, 1)."""
    return 2 * uniform(key, shape, stream) - 1


def bernoulli(
    key: jax.Array, chance: float, shape: tuple[int, ...], stream: Stream = 0
) -> jax.Array:
    # XLA stores the result of a root. Without one it would hash anew wherever a draw is broadcast.
    return jnp.sqrt(uniform(key, shape, stream)) < math.sqrt(chance)


def normal(key: jax.Array, shape: tuple[int, ...], stream: Stream = 0) -> jax.Array:
    return math.sqrt(2) * jax.lax.erf_inv(signed(key, shape, stream))


def poisson(key: jax.Array, rate: jax.Array) -> jax.Array:
    """Poisson counts by the inverse CDF: summed for low rates, else by Cornish-Fisher.

    The expansion is off by one count in 0.3% of draws at a rate of 8, and in fewer above.
    """
    z, root = normal(key, rate.shape), jnp.sqrt(jnp.maximum(rate, SUMMED_BELOW))
    expanded = jnp.floor(rate + root * z + (2 + z**2) / 6 - (2 * z + z**3) / (72 * root))
    # The factor keeps the highest quantiles within reach of a float32 sum.
    quantile = (1 - 2e-6) * uniform(key, rate.shape)
    goal = jnp.where(rate < SUMMED_BELOW, quantile * jnp.exp(jnp.minimum(rate, SUMMED_BELOW)), 0)

    def add(index: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        count, term, mass = state
        term = term * rate / index
        return count + (mass < goal), term, mass + term

    # Unrolled in full, or followed by a choice between the two, the sum is three times as slow.
    start = jnp.maximum(expanded, 0) * (rate >= SUMMED_BELOW), *[jnp.ones_like(rate)] * 2
    return jax.lax.fori_loop(1, SUMMED_TERMS + 1, add, start, unroll=7)[0]


def _offset(words: jax.Array, stream: Stream) -> jax.Array:
    return _mix(words[1] + jnp.asarray(stream, jnp.uint32) * np.uint32(0x9E3779B9))


def _mix(bits: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser: each input bit flips each output bit with even odds."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
