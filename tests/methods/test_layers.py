import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from shiftbench.methods.layers import CONV_RELU_POOL, Mode
from shiftbench.methods.mc_dropout import Dropout


@pytest.mark.parametrize(
    ("shape", "size", "outputs"), [((28, 28, 1), 5, 6), ((13, 10, 3), 3, 4), ((7, 9, 2), 1, 3)]
)
@pytest.mark.parametrize("ties", [False, True])
def test_conv_relu_pool_equals_flax_in_value_and_gradient(random, shape, size, outputs, ties):
    def draw(*shape):
        values = random.integers(-1, 2, shape) if ties else random.normal(size=shape)
        return jnp.asarray(values, jnp.float32)

    def ours(images, kernel, bias):
        return CONV_RELU_POOL.finish(CONV_RELU_POOL.product(images, kernel), bias)

    def plain(images, kernel, bias):
        conv = nnx.Conv(shape[-1], outputs, (size, size), padding="VALID", rngs=nnx.Rngs(0))
        conv.kernel[...], conv.bias[...] = kernel, bias
        return nnx.max_pool(nnx.relu(conv(images)), (2, 2), (2, 2))

    arguments = draw(3, *shape), draw(size, size, shape[-1], outputs), draw(outputs)
    cotangent = draw(*jax.eval_shape(plain, *arguments).shape)

    def value_and_gradients(layer):
        value, backward = jax.vjp(layer, *arguments)
        return value, *backward(cotangent)

    results = (jax.jit(value_and_gradients, static_argnums=0)(layer) for layer in (ours, plain))
    for got, expected in zip(*results, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)


def test_dropout_keeps_the_mean_and_shares_a_mask_only_outside_training():
    dropout, ones, key = Dropout(0.25), jnp.ones((2, 20_000)), jax.random.key(0)
    np.testing.assert_array_equal(dropout(ones, Mode()), ones)
    training, sampling = dropout(ones, Mode(key, training=True)), dropout(ones, Mode(key))
    for output in (training, sampling):
        assert float((output == 0).mean()) == pytest.approx(0.25, abs=0.01)
        assert float(output.mean()) == pytest.approx(1, abs=0.02)
    assert (training[0] != training[1]).any()
    assert (sampling[0] == sampling[1]).all()
