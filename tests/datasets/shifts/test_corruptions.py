"""The corruptions against Pillow, SciPy and scikit-image, and against their definitions."""

import functools
import io

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, stats
from skimage import color, data, feature

from shiftbench import corrupt
from shiftbench.api.corruption import generated_shifts
from shiftbench.core import hash_random
from shiftbench.datasets.shifts.corruptions import blur, filters, resampling, spatter, weather

NAMES = [name for name, shift in generated_shifts().items() if shift.suite == "corruptions"]
RANDOM = [x for x in NAMES if x.endswith("noise")]
RANDOM += ["glass_blur", "motion_blur", "snow", "frost", "fog", "spatter", "elastic_transform"]
SMALL = data.astronaut()[:280:10, :440:10]
LARGE = data.astronaut()[:288:4, 100:436:4]
KEY = jax.random.key(0)


def truncated(values):
    return np.floor(255 * np.clip(values, 0, 1) + 1e-6)


def gaussian_blur(image, deviation):
    return truncated(
        ndimage.gaussian_filter(image / 255, (deviation, deviation, 0), mode="nearest")
    )


def defocus_blur(image, disk):
    radius, softness = disk
    half, reach = (8, 1) if radius <= 8 else (10, 2)
    kernel = np.hypot(*np.mgrid[-half : half + 1, -half : half + 1]) <= radius
    kernel = ndimage.gaussian_filter(kernel / kernel.sum(), softness, radius=reach, mode="mirror")
    return truncated(ndimage.correlate(image / 255, kernel[..., None], mode="mirror"))


def zoom_blur(image, zooms):
    def zoomed(plane, factor):
        crop = np.ceil(np.array(plane.shape) / factor).astype(int)
        top, left = (plane.shape - crop) // 2
        part = plane[top : top + crop[0], left : left + crop[1]]
        part = ndimage.zoom(part, factor, order=1, mode="nearest")
        top, left = np.subtract(part.shape, plane.shape) // 2
        return part[top : top + plane.shape[0], left : left + plane.shape[1]]

    last, step = zooms
    factors = [1, *np.arange(1, last + step / 2, step)]
    planes = [np.mean([zoomed(x, z) for z in factors], 0) for x in np.moveaxis(image / 255, 2, 0)]
    return truncated(np.stack(planes, axis=-1))


def in_hsv(channel, image, line):
    hsv = color.rgb2hsv(image)
    hsv[..., channel] = np.clip(line[0] * hsv[..., channel] + line[1], 0, 1)
    return truncated(color.hsv2rgb(hsv))


def contrast(image, kept):
    return truncated((kept * image + (1 - kept) * image.mean(axis=(0, 1))) / 255)


def pixelate(image, share):
    picture = Image.fromarray(image)
    shrunk = picture.resize([int(share * side) for side in picture.size], Image.Resampling.BOX)
    return np.asarray(shrunk.resize(picture.size, Image.Resampling.BOX))


def jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


ORACLES = {
    "gaussian_blur": (gaussian_blur, (0.4, 0.6, 0.7, 0.8, 1), (1, 2, 3, 4, 6)),
    "defocus_blur": (
        defocus_blur,
        ((0.3, 0.4), (0.4, 0.5), (0.5, 0.6), (1, 0.2), (1.5, 0.1)),
        ((3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5)),
    ),
    "zoom_blur": (
        zoom_blur,
        [(last, 0.01) for last in (1.06, 1.11, 1.15, 1.2, 1.25)],
        ((1.11, 0.01), (1.15, 0.01), (1.2, 0.02), (1.24, 0.02), (1.3, 0.03)),
    ),
    "brightness": (
        functools.partial(in_hsv, 2),
        [(1, gain) for gain in (0.05, 0.1, 0.15, 0.2, 0.3)],
        [(1, gain) for gain in (0.1, 0.2, 0.3, 0.4, 0.5)],
    ),
    "saturate": (
        functools.partial(in_hsv, 1),
        ((0.3, 0), (0.1, 0), (1.5, 0), (2, 0.1), (2.5, 0.2)),
        ((0.3, 0), (0.1, 0), (2, 0), (5, 0.1), (20, 0.2)),
    ),
    "contrast": (contrast, (0.75, 0.5, 0.4, 0.3, 0.15), (0.4, 0.3, 0.2, 0.1, 0.05)),
    "pixelate": (pixelate, (0.95, 0.9, 0.85, 0.75, 0.65), (0.6, 0.5, 0.4, 0.3, 0.25)),
    "jpeg_compression": (jpeg, (80, 65, 58, 50, 40), (25, 18, 15, 10, 7)),
}


def distance(first, second):
    return np.abs(first.astype(float) - second).mean()


@pytest.mark.parametrize("name", ORACLES)
def test_those_without_randomness_match_their_oracles_at_both_sizes(name):
    oracle, small, large = ORACLES[name]
    for image, constants in ((SMALL, small), (LARGE, large)):
        for severity, constant in enumerate(constants, 1):
            error = distance(corrupt(image, name, severity), oracle(image, constant))
            assert error < (0.8 if name == "jpeg_compression" else 0.2), (image.shape, severity)


def test_jpeg_matches_pillow_on_grey_and_on_odd_sides(digits):
    odd = SMALL[:27, :37]
    assert distance(corrupt(odd, "jpeg_compression", 5), jpeg(odd, 40)) < 0.8
    image = digits.test.inputs[0, ..., 0]
    assert distance(corrupt(image, "jpeg_compression", 5), jpeg(image, 40)) < 0.3


@pytest.mark.parametrize("name", NAMES)
def test_each_changes_digits_and_follows_its_seed(name, digits):
    images = digits.test.inputs[:16]
    for severity in (4, 5) if name == "saturate" else range(1, 6):
        first, again, other = (corrupt(images, name, severity, seed) for seed in (0, 0, 1))
        assert (first != images).any(axis=(1, 2, 3)).all()
        assert np.array_equal(first, again)
        assert np.array_equal(first, other) == (name not in RANDOM)
    neighbours = corrupt(np.concatenate([images[:3], 255 - images[3:]]), name, 5)
    assert np.array_equal(neighbours[:3], first[:3])


@pytest.mark.parametrize("name", NAMES)
def test_each_takes_tiny_black_and_large_images(name):
    transform = generated_shifts()[name].transform
    tiny = corrupt(np.zeros((1, 2, 3), np.float32), name, 1)
    assert ((tiny >= 0) & (tiny <= 1)).all()
    for shape in ((1, 1, 1), (70, 301, 1), (224, 224, 3)):
        assert jax.eval_shape(transform, KEY, np.zeros(shape, np.float32), 1.0).shape == shape


@pytest.mark.parametrize(
    ("name", "deviation"),
    [
        ("gaussian_noise", 0.08),
        ("speckle_noise", 0.12 * 0.4),
        ("shot_noise", np.sqrt(0.4 / 100)),
        ("impulse_noise", np.sqrt(0.03 * (0.4**2 + 0.6**2) / 2)),
    ],
)
def test_noise_has_its_strength_and_differs_between_images(name, deviation):
    noisy = corrupt(np.full((16, 28, 28, 1), 102, np.uint8), name, 3).reshape(16, -1) / 255
    assert noisy.std() == pytest.approx(deviation, rel=0.06)
    assert noisy.mean() == pytest.approx(0.4, abs=0.006)
    assert np.abs(np.corrcoef(noisy) - np.eye(16)).max() < 0.25


def test_draws_are_normal_and_independent():
    normal = jax.jit(
        lambda seed, stream: hash_random.normal(jax.random.key(seed), (50_000,), stream)
    )
    fields = np.array([normal(0, 0), normal(0, 1), normal(1, 0)])
    assert stats.kstest(fields.ravel(), "norm").pvalue > 0.01
    assert np.abs(np.corrcoef([*fields, np.roll(fields[0], 1)]) - np.eye(4)).max() < 0.02


@pytest.mark.parametrize("rate", [0, 0.01, 1, 7.9, 8, 30, 500])
def test_poisson_draws_are_scipys_quantiles(rate):
    counts = jax.jit(hash_random.poisson)(KEY, np.full(20_000, rate, np.float32))
    exact = stats.poisson.ppf(hash_random.uniform(KEY, (20_000,)), rate)
    assert np.abs(counts - exact).max() <= 1
    assert (counts != exact).mean() < 0.005


@pytest.mark.parametrize("reach", [1, 2, 4])
def test_glass_equals_copying_pixel_by_pixel(reach, random):
    offsets = random.integers(-reach, reach, (2, 30, 37))
    pixels = np.arange(30 * 37).reshape(30, 37)
    for row in range(30 - reach, reach, -1):
        for column in range(37 - reach, reach, -1):
            pixels[row, column] = pixels[tuple(offsets[:, row, column] + (row, column))]
    assert np.array_equal(jax.jit(blur._copied_from)(offsets, reach), pixels)


@pytest.mark.parametrize("degrees", [-100, 0, 37])
def test_a_streak_is_a_sum_of_shifted_images(degrees):
    plane, angle = SMALL[..., 0] / 255, np.radians(degrees)
    moves = -np.round(np.outer(np.arange(19), (np.sin(angle), np.cos(angle))))
    shifted = [ndimage.shift(plane, move, order=0, mode="nearest") for move in moves]
    expected = np.average(shifted, axis=0, weights=stats.norm.pdf(np.arange(19), scale=2.5))
    streaked = jax.jit(filters.streak)(plane[None], filters.streak_taps([9], [2.5])[0], degrees)
    np.testing.assert_allclose(streaked[0], expected, atol=1e-4)


@pytest.mark.parametrize("mode", ["mirror", "reflect"])
def test_elastic_sampling_matches_scipy(mode, random):
    plane, positions = SMALL[..., 0] / 255, random.uniform(-90, 120, (2, 28, 44))
    sample = jax.jit(functools.partial(resampling._bilinear, repeat_edge=mode == "reflect"))
    expected = ndimage.map_coordinates(plane, positions, order=1, mode=mode)
    np.testing.assert_allclose(sample(plane[None], positions)[0], expected, atol=1e-4)


def test_the_affine_map_takes_moved_corners_back():
    corners, moves = np.array([[25, 28], [25, 8], [5, 8]]), np.array([[1, -2], [0, 3], [-2, 1]])
    sources = np.asarray(resampling._affine_sources((30, 37), moves))
    np.testing.assert_allclose(sources[:, *(corners + moves).T].T, corners, atol=1e-4)


def test_fog_without_fine_noise_is_the_mean_of_its_neighbours():
    cloud = np.asarray(jax.jit(weather._plasma, static_argnums=1)(KEY, 3, 30.0))
    corners = ndimage.correlate(cloud, np.outer((1, 0, 1), (1, 0, 1)) / 4, mode="wrap")
    sides = ndimage.correlate(cloud, np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]) / 4, mode="wrap")
    np.testing.assert_allclose(cloud[1::2, 1::2], corners[1::2, 1::2], atol=1e-4)
    midpoints = np.indices((8, 8)).sum(axis=0) % 2 == 1
    np.testing.assert_allclose(cloud[midpoints], sides[midpoints], atol=1e-4)
    assert (cloud.min(), cloud.max()) == pytest.approx((0, 1))


def test_spatter_finds_edges_and_distances_as_scikit_image_and_scipy_do():
    rows, columns = np.indices((60, 70))
    drop, faint = np.hypot(rows - 15, columns - 15) < 8, np.hypot(rows - 45, columns - 50) < 8
    plane = 180.0 * drop + 20 * faint
    edges = np.asarray(jax.jit(functools.partial(spatter._canny, low=50, high=150))(plane))
    expected = feature.canny(plane, 0, 50, 150)
    assert ndimage.distance_transform_edt(~edges)[expected].max() < 1.5
    assert ndimage.distance_transform_edt(~expected)[edges].max() < 1.5
    exact = ndimage.distance_transform_edt(~edges).clip(max=20)
    np.testing.assert_allclose(jax.jit(spatter._distance)(edges), exact, atol=1e-5)
