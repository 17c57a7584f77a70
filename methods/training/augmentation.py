"""Random changes to a training batch, on the device."""

import jax
import jax.numpy as jnp

from shiftbench.methods.objective import Batch


def crop(key: jax.Array, images: jax.Array, pixels: int) -> jax.Array:
    """Move each of `images` [N, H, W, C] by up to `pixels` each way, with black coming in."""
    padded = jnp.pad(images, ((0, 0), (pixels, pixels), (pixels, pixels), (0, 0)))
    corners = jax.random.randint(key, (len(images), 2), 0, 2 * pixels + 1)

    def window(image: jax.Array, corner: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(image, (corner[0], corner[1], 0), images.shape[1:])

    return jax.vmap(window)(padded, corners)


def flip(key: jax.Array, images: jax.Array) -> jax.Array:
    """Mirror half of `images` [N, H, W, C] left to right."""
    flipped = jax.random.bernoulli(key, shape=(len(images), 1, 1, 1))
    return jnp.where(flipped, images[:, :, ::-1], images)


def mixup(key: jax.Array, batch: Batch, alpha: float) -> Batch:
    """Blend each example with its neighbour in the shuffled batch (Zhang et al., 2018).

    Inputs and targets take the same weight, drawn once for the batch from Beta(α, α).
    """
    weight = jax.random.beta(key, alpha, alpha)
    return jax.tree.map(lambda x: weight * x + (1 - weight) * jnp.roll(x, 1, axis=0), batch)
