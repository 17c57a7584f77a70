"""Nothing that is tested on was trained on: copies, subjects, given splits, copied targets."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier

from shiftbench.core.errors import InputError
from shiftbench.datasets.leaks import Ties
from shiftbench.datasets.sources.user_files import OwnData
from shiftbench.datasets.splitting import hold_out, stratified, stratified_groups


def noise(count, width=6, seed=0):
    """Rows with random labels `y`."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, width)).round(3)).add_prefix("x")
    return frame.assign(y=random.integers(0, 2, count))


def repeated(frame, times):
    return pd.concat([frame] * times, ignore_index=True)


def visits(subjects=300, times=4, name="patient_id"):
    """Each subject's rows are close to each other, and have one random label."""
    frame = repeated(noise(subjects).assign(**{name: np.arange(subjects) * 7}), times)
    return frame.assign(x0=frame.x0 + np.arange(len(frame)) * 1e-5)


def recall(data):
    """The test accuracy of a model that remembers its training examples."""
    train, test = (x.inputs.reshape(len(x), -1) for x in (data.train, data.test))
    return KNeighborsClassifier(1).fit(train, data.train.labels).score(test, data.test.labels)


def said(data):
    return " ".join(data.notes)


@pytest.fixture
def load(tmp_path):
    def load(frame, **settings):
        frame.to_csv(tmp_path / "rows.csv", index=False)
        return OwnData(str(tmp_path / "rows.csv"), target="y", **settings).load()

    return load


@pytest.mark.parametrize(
    "frame",
    [
        repeated(noise(300), 4),
        repeated(noise(300), 4).assign(id=range(1200), name=[f"n{i}" for i in range(1200)]),
        repeated(noise(300, width=1), 4),
        repeated(noise(300), 25),
        repeated(noise(300, width=12).gt(0).astype(int), 4),
        visits(),
        visits(name="PatientID"),
        visits(name="subject").assign(subject=lambda x: "s" + x.subject.astype(str)),
    ],
)
def test_random_labels_give_chance_accuracy(load, frame):
    data = load(frame)
    assert recall(data) < 0.68
    assert len(data.test) == pytest.approx(0.2 * len(frame), rel=0.05)
    assert "dataset.group=none" in said(data)
    assert recall(load(frame, group="none")) > 0.9


def test_an_oversampled_class_is_not_natural(load):
    rare = repeated(noise(10, seed=1).assign(y=1), 50)
    data = load(pd.concat([noise(500).assign(y=0), rare]))
    assert len(np.unique(data.test.inputs[data.test.labels == 1], axis=0)) == 2
    assert not np.isin(data.test.inputs[data.test.labels == 1, 0], data.train.inputs[:, 0]).any()


TOWNS = np.random.default_rng(1).integers(0, 150, 3000)


@pytest.mark.parametrize(
    "frame",
    [
        noise(300),
        noise(600, width=4).gt(0).astype(int),
        noise(600, width=3).round(),
        pd.get_dummies(noise(600, width=1).round(), columns=["x0"]),
        noise(3000, width=0).assign(town=[f"t{x}" for x in TOWNS], code=TOWNS),
        noise(400).assign(store_id=np.arange(400) % 20),
        noise(400).assign(heat_index=np.arange(400) % 60, pipe_ID=np.arange(400) % 60 + 0.5),
    ],
)
def test_natural_copies_and_few_stores_change_no_split(load, frame):
    data = load(frame)
    assert data.test.fingerprint == load(frame, group="none").test.fingerprint
    np.testing.assert_array_equal(data.test.labels, frame.y[stratified(frame.y.values, 0.2, 0)])
    halves = load(frame.assign(split=np.resize(["train", "train", "test"], len(frame))))
    assert "examples" not in said(data) + said(halves)


def test_a_subject_is_no_input_unless_declared(load):
    assert load(visits()).task.shape == (6,)
    assert recall(load(visits(), drop="patient_id")) < 0.68
    assert load(visits(), categorical="patient_id").task.shape == (7,)
    assert recall(load(visits(name="who"), group="who")) < 0.68
    assert "dataset.group=store_id" in said(load(visits(20, 30, "store_id")))


def test_rows_without_a_subject_are_not_one_subject(load):
    frame = visits()
    data = load(
        frame.assign(patient_id=frame.patient_id.mask(frame.index >= 600), x1=frame.index**2)
    )
    assert len(data.test) == pytest.approx(240, abs=3)


def test_groups_that_leave_nothing_to_split_are_refused(load):
    items = np.random.default_rng(0).integers(0, 100, 1200)
    with pytest.raises(InputError, match=r"patient_id and item_id link most.*dataset\.group="):
        load(visits().assign(item_id=items))
    with pytest.raises(InputError, match=r"too few subjects.*dataset\.group=none"):
        load(noise(50).assign(site=np.arange(50) % 2), group="site")


@given(
    st.lists(st.tuples(*[st.integers(0, x) for x in (3, 40, 40)]), min_size=1), st.integers(0, 9)
)
def test_no_tie_crosses_a_split_and_training_keeps_every_class(rows, seed):
    labels, copies, subjects = np.array(rows).T
    groups = Ties(copies, {"id": subjects}).groups(np.ones(len(rows), bool), "")
    taken = stratified_groups(labels, groups, 0.2, seed)
    for ids in (copies, subjects):
        assert not set(ids[taken]) & set(ids[~taken])
    assert set(labels[~taken]) == set(labels)


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_stratified_even_beside_a_giant_one(seed):
    random = np.random.default_rng(seed)
    groups = np.r_[random.integers(1, 400, 1500), np.zeros(600, int)]
    labels = np.digitize(groups, [250, 360])
    taken = stratified_groups(labels, groups, 0.2, seed)
    np.testing.assert_allclose(np.bincount(labels[taken]), 0.2 * np.bincount(labels), atol=5)


def test_copies_of_a_text_stay_together_but_stock_phrases_do_not(load):
    words = np.random.default_rng(0).integers(0, 30, (300, 8))
    frame = noise(300, width=0).assign(note=[" ".join(f"w{x}" for x in row) for row in words])
    shouted = frame.assign(note=frame.note.str.upper())
    data = load(pd.concat([frame, shouted, noise(50, width=0).assign(note="thank you")]))
    assert "600 examples have copies" in said(data)
    assert len({*map(bytes, data.train.inputs)} & {*map(bytes, data.test.inputs)}) == 1


@pytest.mark.parametrize(
    ("name", "values", "settings"),
    [
        ("split", ("train", "val", "test"), {}),
        ("Split", ("Training", "dev", "TESTING"), {}),
        ("subset", ("train", "valid", "test"), {}),
        ("part", ("train", "validation", "test"), {"split_column": "part"}),
    ],
)
def test_a_column_gives_the_splits(load, name, values, settings):
    frame = (
        noise(100).assign(**{name: np.repeat(values, [50, 13, 37])}).sample(frac=1, random_state=0)
    )
    data = load(frame, **settings)
    assert (len(data.train), len(data.validation), data.task.shape) == (50, 13, (6,))
    np.testing.assert_array_equal(data.test.labels, frame.y[frame[name] == values[2]])
    assert f"'{name}' gives the splits" in said(data)
    assert len(load(frame, split_column="none").test) == len(load(frame, drop=name).test) == 20


def test_a_split_column_with_other_values(load):
    with pytest.raises(InputError, match=r"line 4: 'split' is 'holdout'.*split_column=none"):
        load(noise(99).assign(split=["train", "test", "holdout"] * 33))
    assert "'split' is an input" in said(load(noise(99).assign(split=[0, 1, 2] * 33)))


def test_what_given_splits_share_is_counted_or_refused(load):
    train, test = noise(100).assign(split="train"), noise(40, seed=1).assign(split="test")
    some = pd.concat([train, test, train[:10].assign(split="test")])
    assert "10 of the 50 test examples are copies" in said(load(some))
    most = pd.concat([train, test, train[:41].assign(split="test")])
    with pytest.raises(InputError, match=r"41 of the 81 test .* train split.*dataset\.group=none"):
        load(most)
    assert len(load(most, group="none").test) == 81
    data = load(visits().assign(split=np.repeat(["train", "test"], [1100, 100])))
    assert "100 of the 100 test rows share their 'patient_id'" in said(data)


def test_dev_arrays_are_the_validation_split(tmp_path):
    x, y = noise(100).values[:, :-1], noise(100).y.values
    np.savez(tmp_path / "a.npz", x_train=x[:83], y_train=y[:83], x_dev=x[83:], y_dev=y[83:])
    np.testing.assert_array_equal(OwnData(str(tmp_path / "a.npz")).load().validation.labels, y[83:])


@pytest.mark.parametrize(
    ("copy", "task"),
    [
        (lambda y: y, None),
        (lambda y: 1 - y, None),
        (lambda y: y.map({0: "no", 1: "yes"}), None),
        (lambda y: y.map({0: None, 1: "gone"}), None),
        (lambda y: y.mask(y.index % 9 == 0), None),
        (lambda y: y, "regression"),
        (lambda y: (32 - 18 * y).round(2).mask(y.index % 9 == 0), "regression"),
    ],
)
def test_a_copy_of_the_target_is_refused_by_name(load, copy, task):
    frame = noise(100)
    frame["y"] = noise(100, seed=1).x0 if task else frame.y
    frame["told"] = copy(frame.y)
    with pytest.raises(InputError, match=r"'told' is a copy of the target.*drop=\[told\]"):
        load(frame, task=task)
    assert load(frame, task=task, drop="told").task.shape == (6,)
    assert load(frame, task=task, categorical="told").task.shape == (7,)


def test_ids_of_the_classes_are_a_copy_and_no_subjects(load):
    frame = noise(300).assign(y=[f"kind {x % 30}" for x in range(300)], kind_id=np.arange(300) % 30)
    with pytest.raises(InputError, match="'kind_id' is a copy"):
        load(frame)
    assert len(load(frame, drop="kind_id").test) == 60


def test_honest_columns_may_separate_the_classes(load):
    small, large = noise(16), noise(200)
    load(small.assign(flag=small.y))
    load(repeated(noise(30).assign(y=noise(30, seed=1).x0), 4), task="regression")
    load(large.assign(y=large.x0 > 0, kind=np.digitize(large.x0, [-1, 0, 1])))
    load(large.assign(y=large.x0 + 0.01 * large.x1), task="regression")


PHOTOS = np.random.default_rng(0).integers(0, 256, (300, 6, 6, 3), np.uint8)
LABELS = np.random.default_rng(1).integers(0, 3, 300)


def test_copies_of_an_image_stay_together(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.tile(PHOTOS, (4, 1, 1, 1)), y=np.tile(LABELS, 4))
    data = OwnData(str(tmp_path / "a.npz")).load()
    assert recall(data) < 0.5 < 0.9 < recall(OwnData(str(tmp_path / "a.npz"), group="none").load())
    assert "1,200 examples have copies" in said(hold_out(data, ["2"]))


def test_images_that_share_a_line_or_are_blank_are_no_copies(tmp_path):
    photos = PHOTOS.copy()
    photos[:, 3], photos[:40] = 0, 0
    np.savez(tmp_path / "a.npz", x=photos, y=LABELS)
    assert OwnData(str(tmp_path / "a.npz")).load().notes == ()


def test_test_images_that_are_training_images_are_refused(tmp_path):
    for part in ("train", "test"):
        for index, photo in enumerate(PHOTOS[:10]):
            (folder := tmp_path / "d" / part / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(photo).save(folder / f"{part}{index}.png")
    with pytest.raises(InputError, match="10 of the 10 test examples are copies"):
        OwnData(str(tmp_path / "d")).load()
    arrays = {"x_test": PHOTOS[190:] / 255, "y_test": LABELS[190:]}
    np.savez(tmp_path / "a.npz", x_train=PHOTOS[:200], y_train=LABELS[:200], **arrays)
    assert "10 of the 110 test examples" in said(OwnData(str(tmp_path / "a.npz")).load())


@pytest.mark.parametrize("name", ["USUBJID", "PTID", "eid", "mrn", "subject_code"])
def test_the_usual_names_of_subjects_are_known(load, name):
    assert recall(load(visits(name=name))) < 0.68


def test_rounding_errors_about_zero_are_no_input(load):
    frame = noise(100).assign(
        wave=np.sin(np.arange(100) * np.pi), split=["train"] * 80 + ["test"] * 20
    )
    frame.loc[99, "wave"] = 1
    assert np.abs(load(frame).test.inputs).max() < 10
