"""`shiftbench.corrupt`, the suites of corruptions, and `shiftbench preview`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

from shiftbench import InputError, corrupt
from shiftbench.api import corruption
from shiftbench.runner.experiment import from_config
from shiftbench.settings.compose import compose


def shifts_of(*settings):
    return from_config(compose(settings, multirun=False)[0]).shifts


def test_the_suites_hold_19_and_16_corruptions():
    full, paper = shifts_of("shift=corruptions"), shifts_of("shift=[corruptions_paper,rotation]")
    assert [(x.suite, x.severities) for x in full.values()] == [("corruptions", 5)] * 19
    assert full.keys() ^ paper.keys() == {"motion_blur", "snow", "jpeg_compression", "rotation"}


@pytest.mark.parametrize("name", ["gaussian_noise", "motion_blur", "translation"])
def test_seed_0_gives_the_pixels_of_a_run_at_any_batch_size(name, digits, monkeypatch):
    monkeypatch.setattr(corruption, "CPU_BATCH_VALUES", 16 * 28 * 28)
    [test_set] = shifts_of(f"shift={name}")[name].test_sets(name, digits, [3])
    expected = np.round(255 * test_set.batch(0, 100))
    assert np.array_equal(corrupt(digits.test.inputs, name, 3), expected)


@pytest.mark.parametrize(
    ("arrange", "channels"),
    [
        (lambda x: x[0], "last"),
        (lambda x: x[:0], "last"),
        (lambda x: x.transpose(0, 3, 1, 2), "first"),
        (lambda x: x[0].transpose(2, 0, 1), "first"),
        (jnp.asarray, "last"),
    ],
)
def test_layouts_and_types_come_back_as_given(arrange, channels, random):
    images = random.integers(256, size=(2, 6, 7, 3), dtype=np.uint8)
    result = corrupt(arrange(images), "impulse_noise", 5, channels=channels)
    assert isinstance(result, jax.Array) == (arrange is jnp.asarray)
    assert result.dtype == np.uint8
    assert np.array_equal(result, arrange(corrupt(images, "impulse_noise", 5)))


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_floats_and_missing_channel_axes_give_the_same_pixels(dtype, digits):
    images = digits.test.inputs[:2]
    result = corrupt((images[..., 0] / 255).astype(dtype), "translation", 2)
    assert result.dtype == dtype
    np.testing.assert_allclose(255.0 * result, np.roll(images[..., 0], 4, axis=2), atol=0.3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": np.zeros((2, 3, 8, 8))}, "channels='first'"),
        ({"images": np.zeros((3, 8, 8))}, "channels='first'"),
        ({"images": np.zeros((8, 8, 4))}, "C of 1 or 3"),
        ({"channels": "first"}, "Cannot read shape"),
        ({"images": np.zeros((8, 8), int)}, "uint8"),
        ({"images": np.full((8, 8), 255.0)}, "before normalising"),
        ({"images": np.full((8, 8), np.nan)}, "got nan"),
        ({"images": np.zeros((1, 3000))}, "2,048"),
        ({"name": "fogg"}, "Did you mean 'fog'"),
        ({"name": "corruptions"}, "Choose from"),
        ({"severity": 6}, "from 1 to 5"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        corrupt(**{"images": np.zeros((8, 8, 3)), "name": "fog", "severity": 1} | change)


def test_preview_shows_a_test_digit_or_a_file(command, digits, monkeypatch):
    roll = {"translation": corruption.generated_shifts()["translation"]}
    monkeypatch.setattr(corruption, "generated_shifts", lambda: roll)
    digit = digits.test.inputs[1, ..., 0]
    Image.fromarray(digit).save("digit.png")
    assert command("preview", "--index", 1)[0] == 0
    assert command("preview", "digit.png", "--output", "own.png")[0] == 0
    sheet, own = (np.asarray(Image.open(x).convert("L")) for x in ("shifts.png", "own.png"))
    assert np.array_equal(sheet, own)
    tiles = np.lib.stride_tricks.sliding_window_view(sheet[::2], (28, 56))[..., ::2]
    assert (tiles == np.roll(digit, 14, axis=1)).all(axis=(2, 3)).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["absent.png"], "absent.png"), (["--index", -1], "--index"), (["--output", "a.b"], ".png")],
)
def test_preview_names_bad_input(command, arguments, message):
    status, _, error = command("preview", *arguments)
    assert status == 1
    assert message in error


def test_a_palette_picture_is_refused_rather_than_its_indices_corrupted():
    with pytest.raises(InputError, match="an array or a tensor; got Image"):
        corrupt(Image.new("P", (8, 8)), "contrast", 1)
