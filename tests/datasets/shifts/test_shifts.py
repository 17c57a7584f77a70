import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from shiftbench import InputError
from shiftbench.datasets.dataset import Split
from shiftbench.datasets.shifts.geometric import rotate, translate
from shiftbench.datasets.sources.embedded import MnistSmall, fashion_mnist_small
from shiftbench.datasets.testsets import GeneratedShift, TestSet, shifted_sets


def shifted(transform, images, amount):
    return np.asarray(
        TestSet("x", Split(images), 1, float(amount), "", transform).batch(0, len(images))
    )


def add_noise(key, image, amount):
    return image + amount * jax.random.normal(key, image.shape)


@pytest.mark.parametrize("shape", [(28, 28, 1), (17, 24, 3)])
@pytest.mark.parametrize("degrees", [0, -40, *range(15, 181, 15)])
def test_rotation_equals_scipy(random, shape, degrees):
    images = random.random((2, *shape), dtype=np.float32)
    expected = ndimage.rotate(images, degrees, axes=(2, 1), reshape=False).clip(0, 1)
    np.testing.assert_allclose(shifted(rotate, images, degrees), expected, atol=2e-5)


def test_rotation_is_anticlockwise(digits):
    images = digits.test.inputs[:2]
    expected = np.rot90(images, axes=(1, 2)) / 255
    np.testing.assert_allclose(shifted(rotate, images, 90), expected, atol=1e-5)


@given(st.integers(-60, 60))
def test_translation_is_a_cyclic_roll(digits, pixels):
    images = digits.test.inputs[:2]
    expected = np.roll(images, pixels, axis=2) / 255
    np.testing.assert_allclose(shifted(translate, images, pixels), expected, atol=1e-7)


def test_translation_by_a_fraction_blends(random):
    images = random.random((1, 4, 6, 1), dtype=np.float32)
    expected = ndimage.shift(images, (0, 0, -1.25, 0), order=1, mode="grid-wrap")
    np.testing.assert_allclose(shifted(translate, images, -1.25), expected, atol=1e-6)


def test_randomness_follows_example_shift_and_severity_but_not_the_batch():
    split = Split(np.zeros((10, 4, 4, 1), np.float32))
    noisy = TestSet("noise", split, 1, 1.0, "", add_noise)
    whole = np.asarray(noisy.batch(0, 10))
    np.testing.assert_array_equal(noisy.batch(6, 7)[:4], whole[6:])
    assert len(np.unique(whole[:, 0, 0, 0])) == 10
    for other in (("noise", split, 2), ("other", split, 1)):
        assert not np.allclose(TestSet(*other, 1.0, "", add_noise).batch(0, 10), whole)


def test_each_shift_takes_the_severities_that_it_has(digits):
    shifts = {
        "short": GeneratedShift(rotate, (5, 10)),
        "long": GeneratedShift(translate, (1, 2, 3)),
    }
    sets = shifted_sets(digits, shifts, [3, 0, 1, 1])
    assert [(x.name, x.severity, x.amount) for x in sets] == [
        ("short", 1, 5),
        ("long", 1, 1),
        ("long", 3, 3),
    ]
    with pytest.raises(InputError, match="1 to 2 for short, 1 to 3 for long"):
        shifted_sets(digits, shifts, [4])


def test_the_embedded_splits_are_disjoint_and_complete():
    data = MnistSmall().load()
    splits = data.train, data.validation, data.test, fashion_mnist_small()
    assert [len(split) for split in splits] == [10_000, 2_000, 2_000, 2_000]
    assert len({image.tobytes() for split in splits for image in split.inputs}) == 16_000
    for split in splits[:3]:
        assert np.bincount(split.labels).min() > 0.07 * len(split)
