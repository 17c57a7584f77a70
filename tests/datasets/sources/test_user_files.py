"""The user's own images: .npz files and folders, their splits, OOD sets and held-out classes."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import shiftbench
from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import to_unit_range
from shiftbench.datasets.images import folder
from shiftbench.datasets.readers import files
from shiftbench.datasets.sources.ood import load_ood
from shiftbench.datasets.sources.user_files import OwnData
from shiftbench.datasets.splitting import hold_out, stratified
from shiftbench.settings.auto import settle
from shiftbench.settings.compose import compose

Y = np.arange(60) % 3
X = np.random.default_rng(0).integers(0, 256, (60, 8, 6, 3), np.uint8)
COLOURS = {"blue": (0, 0, 250), "green": (0, 250, 0), "red": (250, 0, 0)}


@pytest.fixture
def archive(tmp_path):
    def write(**changes):
        arrays = {"x_train": X, "y_train": Y, "x_test": X[:9], "y_test": Y[:9]} | changes
        np.savez(tmp_path / "mine.npz", **{k: x for k, x in arrays.items() if x is not None})
        return OwnData(str(tmp_path / "mine.npz"), group="none")

    return write


def fill(root, colours=COLOURS):
    for name, colour in colours.items():
        (root / name).mkdir(parents=True)
        (root / name / ".DS_Store").write_bytes(b"\0")
        (root / name / "._0.png").write_bytes(b"\0")
        (root / name / "Thumbs.db").write_bytes(b"\0")
        for index, ending in enumerate(["png", "JPG", "jpeg", "BMP", "gif", "tiff", "webp"]):
            Image.new("RGB", (20 + index, 30), colour).save(root / name / f"{index}.{ending}")
    return root


@pytest.mark.parametrize(
    "saved",
    [X, X / 255, X.astype(np.float32), X.astype(int), X.transpose(0, 3, 1, 2), X * np.uint16(257)],
)
def test_every_way_to_save_pixels_gives_the_same_images(archive, saved):
    data = archive(x_train=saved, x_test=saved[:9]).load()
    np.testing.assert_allclose(to_unit_range(data.test.inputs), X[:9] / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (np.array([-1, 2, 10])[Y], ("-1", "2", "10")),
        (Y[:, None] + 1.0, ("1", "2", "3")),
        (np.array(["a", "b", "é"])[Y], ("a", "b", "é")),
        (np.array([b"a", b"b", b"c"])[Y], ("a", "b", "c")),
        (np.eye(3)[Y], ("0", "1", "2")),
    ],
)
def test_any_labels_become_indices_even_if_a_split_lacks_a_class(archive, labels, classes):
    data = archive(y_train=labels, x_test=X[1:3], y_test=labels[1:3]).load()
    assert data.task.classes == classes
    assert data.test.labels.tolist() == [1, 2]


def test_missing_splits_are_disjoint_stratified_and_seeded(archive):
    numbered = np.arange(2, 62, dtype=np.uint8)[:, None, None] * np.ones((4, 4), np.uint8)
    source = archive(x_train=numbered, x_test=None, y_test=None)
    data = source.load()
    splits = data.train, data.validation, data.test
    ids = [split.inputs[:, 0, 0, 0] - 2 for split in splits]
    assert sorted(np.concatenate(ids)) == list(range(60))
    assert [np.bincount(x.labels).tolist() for x in splits] == [[14] * 3, [2] * 3, [4] * 3]
    assert all((Y[own] == split.labels).all() for own, split in zip(ids, splits, strict=True))
    assert source.load().test.fingerprint == data.test.fingerprint
    assert OwnData(source.path, split_seed=1).load().test.fingerprint != data.test.fingerprint


@given(st.lists(st.integers(0, 5), min_size=1, max_size=200), st.integers(0, 9))
def test_each_class_gives_its_share_but_never_its_last_example(labels, seed):
    labels = np.array(labels)
    taken = stratified(labels, 0.2, seed)
    for label in set(labels):
        count, given_up = (labels == label).sum(), taken[labels == label].sum()
        assert min(1, count - 1) <= given_up < count
        assert abs(given_up - 0.2 * count) < 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_test": Y[:9] + 1}, "'x_test' has the class '3'"),
        ({"x_test": X[:9, :4]}, r"shape \(4, 6, 3\)"),
        ({"y_train": Y[:50]}, "60 images, but 'y_train' has 50"),
        ({"y_test": None}, "no 'y_test'"),
        ({"y_train": Y * 0}, "one class"),
        ({"y_train": np.arange(60)}, "too few examples"),
        ({"y_train": np.where(Y, Y, np.nan)}, "no label at index 0"),
        ({"x_train": X / 128 - 1}, "not standardised"),
        ({"x_train": X / 250}, "runs from 0 to 1.02"),
        ({"x_train": X * np.uint16(16)}, "reach only 4080"),
        ({"x_test": None, "y_test": None, "test_images": X}, "'test_images'. Name the test"),
        ({"xval": X, "yval": Y}, "'xval'. Name the validation"),
        ({"x_train": X * np.nan}, "NaN"),
        ({"x_train": X.reshape(60, 4, 6, 6)}, "Images must be"),
        ({"x_train": np.zeros((60, 2, 513), np.uint8)}, "the limit is 512"),
    ],
)
def test_a_bad_archive_is_refused_by_name(archive, changes, message):
    with pytest.raises(InputError, match=f"mine.npz.*{message}"):
        archive(**changes).load()


def test_folders_of_mixed_images_keep_their_classes(tmp_path):
    fill(tmp_path / "Train")
    fill(tmp_path / "test", {"red": COLOURS["red"]})
    data = OwnData(str(tmp_path)).load()
    assert (data.task.classes, data.task.shape) == (("blue", "green", "red"), (23, 23, 3))
    assert (len(data.train), len(data.validation), len(data.test)) == (18, 3, 7)
    for split in (data.train, data.validation, data.test):
        assert isinstance(split.inputs, np.memmap)
        expected = np.array(list(COLOURS.values()))[split.labels]
        np.testing.assert_allclose(split.inputs.mean(axis=(1, 2)), expected, atol=3)


def test_a_changed_file_is_read_again_even_with_its_old_size_and_time(tmp_path):
    file = fill(tmp_path) / "red" / "3.BMP"
    before, status = load_ood([str(tmp_path)], (4, 4, 3))[tmp_path.name], file.stat()
    Image.new("RGB", (23, 30), "white").save(file)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = load_ood([str(tmp_path)], (4, 4, 3))[tmp_path.name]
    assert after.fingerprint != before.fingerprint
    assert (after.inputs[17] == 255).all()


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path):
    Image.fromarray(np.full((2, 2), 100 * 257, np.uint16)).save(tmp_path / "0.png")
    Image.new("RGBA", (2, 2)).save(tmp_path / "1.png")
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(np.uint8([[1, 2], [3, 4]])).save(tmp_path / "2.png", exif=exif)
    (split,) = load_ood([str(tmp_path)], (2, 2, 1)).values()
    assert split.inputs.reshape(3, 4).tolist() == [[100] * 4, [255] * 4, [4, 3, 2, 1]]


def save_classes(root, pixels, file="png", mode=None, **options):
    for name in "ab":
        (root / name).mkdir(parents=True)
        for index in range(4):
            picture = Image.fromarray(pixels).convert(mode) if mode else Image.fromarray(pixels)
            picture.save(root / name / f"{index}.{file}", **options)
    return OwnData(str(root), group="none")


@pytest.mark.parametrize(
    ("mode", "size", "shape"), [("RGB", (6, 8), (8, 6, 3)), ("L", (7, 8), (6, 6, 1))]
)
def test_one_picture_outside_the_sample_still_decides_the_shape(
    tmp_path, monkeypatch, mode, size, shape
):
    monkeypatch.setattr(folder, "SAMPLE", 1)
    source = save_classes(tmp_path, X[0, ..., 0])
    Image.new(mode, size, "white").save(max(tmp_path.glob("*/*.png")))
    assert source.load().task.shape == shape


def test_floats_a_rounding_error_above_255_are_white(archive):
    assert archive(x_train=X * 1.000001).load().train.inputs.max() == 1


@pytest.mark.parametrize("file", ["png", "tif"])
def test_sideways_pictures_of_one_size_lose_no_pixels(tmp_path, file):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = save_classes(tmp_path, X[0], file, exif=exif).load()
    assert np.array_equal(data.test.inputs[0], np.rot90(X[0], -1))


@pytest.mark.parametrize(
    ("factor", "file", "mode"), [(np.uint16(257), "pgm", None), (1, "png", "P"), (1, "gif", None)]
)
def test_grey_pictures_stay_as_they_are(tmp_path, factor, file, mode):
    data = save_classes(tmp_path, X[0, ..., 0] * factor, file, mode).load()
    assert np.array_equal(data.test.inputs[0], X[0, ..., :1])


def test_a_folder_of_12_bit_pictures_is_not_trained_on_as_black(tmp_path):
    with pytest.raises(InputError, match="nearly black"):
        save_classes(tmp_path, X[0, ..., 0] * np.uint16(16)).load()


@pytest.mark.parametrize("names", [("seg_train", "seg_test"), ("training_set", "Test Data")])
def test_splits_with_longer_names_are_not_taken_for_classes(tmp_path, names):
    for name in names:
        save_classes(tmp_path / name, X[0])
    data = OwnData(str(tmp_path)).load()
    assert (data.task.classes, len(data.test)) == (("a", "b"), 8)


@pytest.mark.parametrize(("other", "message"), [("eval", "is no split"), ("training", "both")])
def test_a_folder_that_may_be_a_split_is_not_dropped_in_silence(tmp_path, other, message):
    for name in ("train", other):
        save_classes(tmp_path / name, X[0])
    with pytest.raises(InputError, match=f"{other} .*{message}"):
        OwnData(str(tmp_path)).load()


def test_a_class_may_be_named_like_a_split(tmp_path):
    fill(tmp_path, dict(zip(["crash_test", "train", "valid"], COLOURS.values(), strict=True)))
    assert OwnData(str(tmp_path)).load().task.classes == ("crash_test", "train", "valid")


def test_a_bad_folder_is_refused_by_name(tmp_path, monkeypatch):
    source, file = OwnData(str(fill(tmp_path))), tmp_path / "red" / "0.png"
    for content in (b"", b"text", file.read_bytes()[:50]):
        file.write_bytes(content)
        with pytest.raises(InputError, match=r"red/0\.png"):
            source.load()
    file.unlink()
    monkeypatch.setattr(files, "MAX_PIXELS", 25 * 30)
    with pytest.raises(InputError, match=r"6\.webp has more than 750 pixels"):
        source.load()
    with pytest.raises(InputError, match="no images in folders by class"):
        OwnData(str(tmp_path / "red")).load()


def test_ood_sets_are_converted_to_match(tmp_path):
    np.savez(tmp_path / "green.npz", np.tile(np.float32([0, 1, 0]), (5, 9, 7, 1)))
    sets = load_ood([f"{tmp_path}/green.npz", "fashion_mnist_small"], (12, 12, 1))
    assert [x.inputs.shape for x in sets.values()] == [(5, 12, 12, 1), (2000, 12, 12, 1)]
    assert (sets["green"].inputs == round(0.587 * 255)).all()
    with pytest.raises(InputError, match="both 'green'"):
        load_ood(["a/green.npz", "b/green.npz"], (12, 12, 1))


def test_held_out_classes_are_seen_only_as_ood(digits):
    data = hold_out(digits, ["0", "7"])
    assert data.task.classes == tuple("12345689")
    for name in ("train", "validation", "test"):
        before, after = getattr(digits, name), getattr(data, name)
        kept = ~np.isin(before.labels, [0, 7])
        assert (after.inputs == before.inputs[kept]).all()
        assert (np.int32(data.task.classes)[after.labels] == before.labels[kept]).all()
    assert (data.ood["held_out"].inputs == digits.test.inputs[~kept]).all()
    assert data.ood["held_out"].labels is None
    for names, message in ((["11"], "Unknown class '11'"), ("012345678", "at least 2")):
        with pytest.raises(InputError, match=message):
            hold_out(digits, names)


def test_the_data_picks_what_the_user_leaves_open(archive):
    grey = np.zeros((60, 28, 28), np.uint8)
    settings = ["dataset=file", f"dataset.path={archive(x_train=grey, x_test=grey[:9]).path}"]
    (first, data), (_, same) = settle(compose([*settings, "seed=0,1"], multirun=True))
    assert (first.chose["network"], first.chose["dataset"], first.changed) == ("lenet", "mine", {})
    assert list(first.values["shift"]) == ["rotation", "translation"]
    assert data is same
    ((own, _),) = settle(compose([*settings, "network=mlp", "dataset.name=x"], multirun=False))
    assert (own.chose["network"], own.chose["dataset"]) == ("mlp", "x")


def test_a_whole_run_on_a_file(archive, tmp_path):
    rows = shiftbench.run(
        *("dataset=file", f"dataset.path={archive().path}", "hold_out=[1]", "ood=mnist_small"),
        *("dataset.group=none", "train.epochs=1", "severities=0"),
        f"results_dir={tmp_path}/results",
    )
    assert rows["shift"].tolist() == ["clean", "ood/held_out", "ood/mnist_small"]
    assert rows.examples.tolist() == [6, 3, 2000]
    assert (rows.dataset[0], rows.network[0]) == ("mine", "mlp")
    assert "hold_out=[1]" in rows.variant[0]


@pytest.mark.parametrize("harm", [lambda x: x[:-9], lambda x: x[:-9] + b"?" * 9, None])
@pytest.mark.parametrize("name", ["inputs.npy", "fingerprint"])
def test_damaged_decoded_images_are_made_again(tmp_path, monkeypatch, name, harm):
    monkeypatch.setenv("SHIFTBENCH_DATA_CACHE", str(tmp_path / "cache"))
    source = OwnData(str(fill(tmp_path / "photos")))
    first = source.load().train
    expected = np.array(first.inputs), first.fingerprint
    for file in (tmp_path / "cache").glob(f"*/{name}"):
        content = file.read_bytes()
        file.unlink()
        if harm:
            file.write_bytes(harm(content))
            os.utime(file, ns=(0, 0))
    again = source.load().train
    np.testing.assert_array_equal(again.inputs, expected[0])
    assert again.fingerprint == expected[1]
