"""Folders and arrays of images, as people really have them."""

import unicodedata

import numpy as np
import pytest
from PIL import Image

from shiftbench.core.errors import InputError
from shiftbench.datasets.images import convert, folder, npz


@pytest.fixture
def read(tmp_path, random):
    """Writes `count` random images into each named folder, and gives each split's class counts."""

    def read(counts):
        for name, count in counts.items():
            place, _, ending = name.partition(".")
            (tmp_path / place).mkdir(parents=True, exist_ok=True)
            for index in range(count):
                picture = Image.fromarray(random.integers(256, size=(8, 8), dtype=np.uint8))
                form = {"jp2": "JPEG2000", "tga": "TGA"}.get(ending, "PNG")
                picture.save(tmp_path / place / f"{index}.{ending or 'png'}", form)
        parts = folder.read_parts(tmp_path, None)
        return {
            name: dict(zip(part.classes, np.bincount(part.labels).tolist(), strict=True))
            for name, part in parts.items()
        }

    return read


SPLIT = {"train": {"cat": 3, "dog": 4}, "test": {"cat": 1, "dog": 2}}


@pytest.mark.parametrize(
    "pattern",
    [
        "{1}/{0}",
        "pets/v2/{0}/{1}",
        "seg_{0}/seg_{0}/{1}",
        "pets/{1}/{0}/more",
        "{0}/images/{1}",
        "{1}/{0}_images",
    ],
)
def test_each_layout_gives_the_users_own_splits(read, pattern):
    counts = {pattern.format(x, name): n for x in SPLIT for name, n in SPLIT[x].items()}
    assert read(counts) == SPLIT


def test_a_split_of_one_class_is_no_wrapper(read):
    found = read({"train/cat": 3, "train/dog": 4, "dev/cat/a": 1, "dev/cat/b": 1})
    assert found["validation"] == {"cat": 2}


def test_both_normal_forms_of_a_name_are_one_class(read):
    composed, decomposed = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    found = read({f"train/{composed}": 2, "train/tea": 2, f"test/{decomposed}": 1})
    assert found["test"] == {composed: 1}


def test_jpeg_2000_is_read_and_annotations_are_no_class(read):
    assert read({"cat": 2, "fox.jp2": 3, "boxes.xml": 1}) == {"train": {"cat": 2, "fox": 3}}


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"cat": 2, "dog": 2, "fox.tga": 2}, "0.tga is damaged, or in none of the formats"),
        ({"cat": 2, "dog": 2, "fox.odd": 2}, "fox has files such as 0.odd"),
        ({"cat/a": 2, "cat/b": 2, "fox.odd": 2}, "fox has files such as 0.odd"),
        ({"cat/train": 2, "cat/test": 2, "dog": 2}, "dog/0.png lies in no train"),
        ({"train/a": 2, "train/b": 2, "test/a": 1, "eval/a": 1}, "eval has the classes"),
        ({"test/cat": 2, "test/dog": 2}, "none named train"),
    ],
)
def test_no_class_or_split_vanishes(read, counts, message):
    with pytest.raises(InputError, match=message):
        read(counts)


@pytest.mark.parametrize(("ink", "pixels"), [(255, [0, 255]), (0, [255, 0])])
def test_a_drawing_on_a_transparent_ground_stays_visible(ink, pixels):
    picture = Image.fromarray(np.uint8([[[ink] * 3 + [0], [ink] * 3 + [255]]]))
    assert convert.from_picture(picture, (1, 2, 1), "").ravel().tolist() == pixels


@pytest.mark.parametrize(("train", "test"), [(16, 1), (1, 1 / 255), (255, 100)])
def test_splits_on_different_pixel_scales_are_refused(tmp_path, random, train, test):
    x, y = random.random((20, 8, 8)), np.arange(20) % 2
    np.savez(tmp_path / "a.npz", x_train=train * x, y_train=y, x_test=test * x, y_test=y)
    with pytest.raises(InputError, match="different scales"):
        npz.read_parts(tmp_path / "a.npz", None)


def test_dev_arrays_are_the_validation_split(tmp_path, random):
    x, y = random.random((20, 8, 8)), np.arange(20) % 2
    np.savez(tmp_path / "a.npz", X_train=255 * x, y_train=y, X_dev=x[:6], y_dev=y[:6])
    np.testing.assert_allclose(
        npz.read_parts(tmp_path / "a.npz", None)["validation"].inputs.inputs[..., 0],
        x[:6],
        atol=1e-6,
    )
