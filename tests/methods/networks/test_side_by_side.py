"""The accelerators' convolution under `vmap`, run on a CPU beside a member at a time."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shiftbench.core import devices
from shiftbench.methods.networks.kernels.convolution import Convolve

MEMBERS = 3


@pytest.fixture(autouse=True)
def accelerator(monkeypatch):
    monkeypatch.setattr(devices, "on_cpu", lambda: False)


def reference(stride, pad, images, kernel):
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        images, kernel, (stride, stride), [(pad, pad)] * 2, dimension_numbers=layout
    )


def value_and_gradients(convolve, images, kernel, gradient):
    value, backward = jax.vjp(convolve, images, kernel)
    return value, *backward(gradient)


def factors(random, size=3, stride=1, pad=1, dtype=jnp.float32):
    """Each member's images, kernel, and gradient of the outputs."""
    rows, columns = ((side + 2 * pad - size) // stride + 1 for side in (7, 6))
    shapes = (2, 7, 6, 4), (size, size, 4, 5), (2, rows, columns, 5)
    return [random.normal(size=(MEMBERS, *shape)).astype(dtype) for shape in shapes]


def together(convolve, axes=0):
    return jax.jit(jax.vmap(functools.partial(value_and_gradients, convolve), axes))


@pytest.mark.parametrize("axes", [(0, 0, 0), (None, 0, 0), (0, None, 0)])
@pytest.mark.parametrize(("size", "stride", "pad"), [(3, 1, 1), (3, 2, 1), (1, 2, 0), (3, 1, 0)])
def test_members_equal_separate_ones_with_no_grouped_convolution(random, size, stride, pad, axes):
    drawn = factors(random, size, stride, pad)
    given = [x if axis == 0 else x[0] for x, axis in zip(drawn, axes, strict=True)]
    ours = together(Convolve(stride, pad), axes)
    theirs = together(functools.partial(reference, stride, pad), axes)
    for one, other in zip(ours(*given), theirs(*given), strict=True):
        np.testing.assert_allclose(one, other, atol=2e-5)
    assert set(re.findall(r"group_count = (\d+)", ours.lower(*given).as_text())) == {"1"}
    assert set(re.findall(r"group_count = (\d+)", theirs.lower(*given).as_text())) != {"1"}


def test_members_of_members_are_side_by_side_too(random):
    given = [np.stack(pair) for pair in zip(factors(random), factors(random), strict=True)]
    ours = jax.jit(jax.vmap(together(Convolve(1, 1))))
    theirs = jax.vmap(together(functools.partial(reference, 1, 1)))
    for one, other in zip(ours(*given), theirs(*given), strict=True):
        np.testing.assert_allclose(one, other, atol=2e-5)
    assert set(re.findall(r"group_count = (\d+)", ours.lower(*given).as_text())) == {"1"}


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16, jnp.float16])
@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
def test_a_diverged_member_keeps_its_fault_and_harms_no_other(random, dtype, fault):
    run, sound = together(Convolve(1, 1)), factors(random, dtype=dtype)
    alone = jax.jit(functools.partial(value_and_gradients, functools.partial(reference, 1, 1)))
    for index in range(3):
        broken = [x.copy() for x in sound]
        broken[index][1, 1, 1, 1, 1] = fault
        results = run(*broken), run(*sound), alone(*(x[1] for x in broken))
        for ours, before, own in zip(*jax.device_get(results), strict=True):
            np.testing.assert_array_equal(ours[::2], before[::2])
            np.testing.assert_array_equal(np.isfinite(ours[1]), np.isfinite(own))
