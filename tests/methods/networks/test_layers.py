import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from shiftbench.core import hash_random
from shiftbench.methods.mc_dropout import Dropout
from shiftbench.methods.networks.kernels.convolution import Convolve
from shiftbench.methods.networks.layers import FROM_FEW_CHANNELS, FROM_MANY_CHANNELS, Mode


def flax_conv(images, kernel, stride=1, pad=0):
    size, _, inputs, outputs = kernel.shape
    conv = nnx.Conv(
        inputs, outputs, (size, size), stride, padding=pad, use_bias=False, rngs=nnx.Rngs(0)
    )
    conv.kernel[...] = kernel
    return conv(images)


def assert_equal_in_value_and_gradient(ours, plain, *arguments):
    def value_and_gradients(layer, *arguments):
        value, backward = jax.vjp(layer, *arguments)
        return value, *backward(jnp.sin(jnp.arange(value.size)).reshape(value.shape))

    both = jax.jit(lambda *x: [value_and_gradients(layer, *x) for layer in (ours, plain)])
    for got, expected in zip(*both(*arguments), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5 * np.abs(expected).max(), strict=True)


@pytest.mark.parametrize(
    ("shape", "size", "outputs", "stride", "pad"),
    [
        ((34, 9, 8, 3), 3, 5, 1, 1),  # Paired pixels, in several groups.
        ((3, 7, 9, 3), 3, 5, 1, 0),
        ((2, 9, 8, 3), 3, 5, 2, 1),
        ((2, 8, 7, 17), 1, 20, 2, 0),
        ((2, 6, 8, 4), 4, 2, 1, 2),
        ((2, 13, 11, 2), 5, 3, 3, 0),
        ((2, 1, 1, 2), 3, 3, 2, 1),
        ((4, 26, 21, 32), 3, 64, 1, 0),  # Winograd's method, in several groups.
        ((3, 2, 7, 48), 3, 48, 1, 1),
    ],
)
def test_convolution_equals_flax(random, shape, size, outputs, stride, pad):
    assert_equal_in_value_and_gradient(
        Convolve(stride, pad),
        lambda images, kernel: flax_conv(images, kernel, stride, pad),
        random.standard_normal(shape, np.float32),
        random.standard_normal((size, size, shape[-1], outputs), np.float32),
    )


@pytest.mark.parametrize(
    ("operation", "shape", "size", "outputs"),
    [
        (FROM_FEW_CHANNELS, (28, 28, 1), 5, 6),
        (FROM_FEW_CHANNELS, (13, 10, 3), 3, 4),
        (FROM_FEW_CHANNELS, (7, 9, 2), 1, 3),
        (FROM_MANY_CHANNELS, (9, 10, 20), 3, 4),
    ],
)
@pytest.mark.parametrize("ties", [False, True])
def test_conv_relu_pool_equals_flax(random, operation, shape, size, outputs, ties):
    def draw(*shape):
        values = random.integers(-1, 2, shape) if ties else random.normal(size=shape)
        return jnp.asarray(values, jnp.float32)

    assert_equal_in_value_and_gradient(
        lambda images, kernel, bias: operation.finish(operation.product(images, kernel), bias),
        lambda images, kernel, bias: nnx.max_pool(
            nnx.relu(flax_conv(images, kernel) + bias), (2, 2), (2, 2)
        ),
        draw(3, *shape),
        draw(size, size, shape[-1], outputs),
        draw(outputs),
    )


def test_branches_of_a_mode_draw_independently():
    roots = [Mode(jax.random.key(seed)) for seed in range(3)]
    children = [mode.branch(index) for mode in roots for index in range(3)]
    modes = roots + children + [mode.branch(index) for mode in children for index in range(3)]
    fields = np.array([hash_random.uniform(mode.key, (40_000,)) for mode in modes])
    # Five standard errors.
    np.testing.assert_allclose(np.corrcoef(fields), np.eye(len(modes)), atol=5 / 200)


def test_dropout_keeps_the_mean_and_shares_a_mask_only_outside_training():
    dropout, ones, key = Dropout(0.25), jnp.ones((2, 20_000)), jax.random.key(0)
    np.testing.assert_array_equal(dropout(ones, Mode()), ones)
    training, sampling = dropout(ones, Mode(key, training=True)), dropout(ones, Mode(key))
    for output in (training, sampling):
        assert float((output == 0).mean()) == pytest.approx(0.25, abs=0.01)
        assert float(output.mean()) == pytest.approx(1, abs=0.02)
    assert (training[0] != training[1]).any()
    assert (sampling[0] == sampling[1]).all()


def test_the_kernels_gradient_is_not_summed_in_bfloat16():
    images, kernel = jnp.ones((1021, 1, 1, 1), jnp.bfloat16), jnp.ones((1, 1, 1, 1), jnp.bfloat16)
    gradient = jax.grad(lambda kernel: Convolve(1, 0)(images, kernel).sum())(kernel)
    assert gradient.item() == pytest.approx(1021, rel=2**-8)
