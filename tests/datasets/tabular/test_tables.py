"""Tables and text: what the loaders make of them, and what their shifts do."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
from sklearn.preprocessing import StandardScaler

from shiftbench import load_dataset
from shiftbench.core.errors import InputError
from shiftbench.datasets.shifts import tabular
from shiftbench.datasets.shifts.extrapolation import Extrapolation
from shiftbench.datasets.sources.scikit import Newsgroups
from shiftbench.datasets.sources.user_files import OwnData
from shiftbench.datasets.splitting import hold_out
from shiftbench.datasets.tabular import tokens
from shiftbench.datasets.tabular.columns import UNSEEN

RANDOM = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "town": RANDOM.choice(["Ås", "NA", "Ulm"], 200),
        "age": RANDOM.normal(40, 9, 200).round(1),
        "year": RANDOM.choice([2019, 2020, 2021], 200),
        "ill": RANDOM.choice(["yes", "no"], 200),
    }
)


@pytest.fixture
def load(tmp_path):
    def load(frame=PEOPLE, **settings):
        frame.to_csv(tmp_path / "people.csv", index=False)
        return OwnData(str(tmp_path / "people.csv"), **{"target": "ill"} | settings).load()

    return load


def with_cell(name, value):
    frame = PEOPLE.astype(object)
    frame.loc[5, name] = value
    return frame


def shifted(shift, data):
    (test_set,) = shift.test_sets("shift", data, [1])
    return np.asarray(test_set.batch(0, len(data.test)))


def test_formats_agree(load, tmp_path):
    data = load()
    assert (data.task.classes, data.task.shape, data.task.categories) == (("no", "yes"), (3,), (4,))
    PEOPLE.to_csv(tmp_path / "people.tsv", sep="\t")
    PEOPLE.to_csv(tmp_path / "german.csv", sep=";", decimal=",")
    PEOPLE.to_parquet(tmp_path / "people.parquet")
    for name in ("people.tsv", "german.csv", "people.parquet"):
        other = OwnData(str(tmp_path / name), target="ill").load()
        assert other.train.fingerprint == data.train.fingerprint


def test_statistics_come_from_the_training_split_alone(tmp_path, random):
    x, y = random.normal(3, 2, (90, 2)), random.normal(500, 100, 90)
    x[60:] += 10
    parts = {"train": slice(60), "val": slice(60, 70), "test": slice(70, 90)}
    arrays = {f"{a}_{part}": b[ids] for part, ids in parts.items() for a, b in (("x", x), ("y", y))}
    np.savez(tmp_path / "rows.npz", **arrays)
    data = OwnData(str(tmp_path / "rows.npz"), task="regression").load()
    expected = StandardScaler().fit(x[:60]).transform(x[70:])
    np.testing.assert_allclose(data.test.inputs, expected, rtol=1e-6)
    np.testing.assert_array_equal(data.test.labels, y[70:], strict=True)
    assert data.task.classes == ()


def test_one_hot_columns_become_a_category_with_a_code_for_unseen_values(tmp_path):
    colours = np.r_[[0, 1, 0] * 10, 1, 2]
    x = np.c_[np.eye(3)[colours], np.arange(32) % 2, np.arange(32) % 4 > 0]
    names = ["colour_red", "colour_blue", "colour_new", "has_car", "has_cat"]
    y = np.arange(32) // 2 % 2
    arrays = {"x_train": x[:30], "y_train": y[:30], "x_test": x[30:], "y_test": y[30:]}
    np.savez(tmp_path / "rows.npz", feature_names=names, **arrays)
    data = OwnData(str(tmp_path / "rows.npz")).load()
    assert (data.task.numbers, data.task.categories) == (2, (3,))
    assert data.test.inputs[:, 2].tolist() == [2, UNSEEN]
    assert UNSEEN not in data.train.inputs[:, 2]


def test_a_missing_number_is_the_mean_and_is_marked(load):
    ages = PEOPLE.age.astype(object).mask(PEOPLE.index % 5 == 0, "NA").mask(PEOPLE.index % 7 == 0)
    age, missing = load(PEOPLE.assign(age=ages)).train.inputs.T[:2]
    np.testing.assert_array_equal(age == 0, missing > 0)
    assert (age[missing < 0].mean(), age[missing < 0].std()) == pytest.approx((0, 1), abs=1e-5)


def test_useless_columns_are_left_out_by_name(load):
    useless = {"n": range(200), "user_id": np.arange(200) ** 2, "one": 1, "land": "x"}
    useless["name"] = [f"p{i}" for i in range(200)]
    data = load(PEOPLE.assign(**useless))
    assert data.train.fingerprint == load().train.fingerprint
    assert all(f"'{name}'" in data.notes[0] for name in useless)
    assert load(PEOPLE.assign(**useless), numeric="n", categorical="year").task.numbers == 2
    assert load(PEOPLE.assign(price=np.arange(200) ** 2)).task.numbers == 3


def test_identifiers_survive_neither_repeated_rows_nor_gaps(load):
    ids = pd.Series(range(200)).replace({199: 0})
    untidy = {"n": ids, "Unnamed: 0": ids**2, "user_id": (ids**2).mask(ids == 9)}
    assert load(PEOPLE.assign(**untidy)).train.fingerprint == load().train.fingerprint


def test_a_run_names_the_classes_which_may_look_like_gaps(load):
    assert load(with_cell("ill", "None")).notes[-1].endswith("has the classes None, no, yes.")
    assert load(with_cell("ill", "NA"), task="classification").task.classes == ("NA", "no", "yes")


@pytest.mark.parametrize("stray", ["Yes", "yes.", "\uff59\uff45\uff53"])
def test_another_spelling_of_a_class_is_a_class_only_when_asked_for(load, stray):
    with pytest.raises(InputError, match=f"line 7: .* is '{stray}', and elsewhere 'yes'"):
        load(with_cell("ill", stray))
    assert stray in load(with_cell("ill", stray), task="classification").task.classes


def test_accents_are_the_same_however_they_are_stored(load):
    frame = with_cell("ill", "gue\u0301ri").replace({"ill": {"no": "guéri"}})
    assert load(frame).task.classes == ("guéri", "yes")


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (PEOPLE, {"target": None}, "dataset.target.*town, age"),
        (PEOPLE, {"target": "Ill"}, "Did you mean 'ill'"),
        (PEOPLE, {"target": "age"}, "'age'.*dataset.task=regression"),
        (PEOPLE, {"task": "regression"}, "line 2: 'ill' holds"),
        (PEOPLE.assign(ill="no"), {}, "'ill' is 'no' in all"),
        (with_cell("ill", None), {}, "line 7: the target 'ill' is empty"),
        (with_cell("ill", "NA"), {}, "line 7: the target 'ill' is missing. If 'NA' is a class"),
        (with_cell("age", "12,5"), {}, "line 7: 'age' holds both '.*' and '12,5'"),
        (PEOPLE.assign(age=[f"1 000 {100 + i}" for i in range(200)]), {}, "holds '1 000 100'"),
        (with_cell("age", "old"), {}, "line 7: 'age' holds 'old'"),
        (PEOPLE.assign(age="4 550,50"), {}, "line 2: 'age' holds '4 550,50'"),
        (PEOPLE.assign(age="45%"), {}, "line 2: 'age' holds '45%'"),
        (PEOPLE.assign(age="(45)"), {}, r"line 2: 'age' holds '\(45\)'"),
        (PEOPLE.assign(age="45-"), {}, "line 2: 'age' holds '45-'"),
        (with_cell("age", np.inf), {}, "line 7: 'age' holds inf"),
        (PEOPLE, {"drop": ("town", "age", "year")}, "no column to learn from"),
        (PEOPLE, {"shift_column": "year", "shift_values": 1999}, "never '1999'"),
        (PEOPLE, {"shift_column": "year"}, "need each other"),
        (PEOPLE, {"size": 8}, "need images"),
    ],
)
def test_bad_tables_are_refused(load, frame, settings, message):
    with pytest.raises(InputError, match=message):
        load(frame, **settings)


def test_the_natural_shift_keeps_its_rows_from_training(load):
    late = PEOPLE.year == 2021
    data = load(PEOPLE.assign(age=PEOPLE.age + 900 * late), shift_column="year", shift_values=2021)
    (test_set,) = tabular.NaturalShift().test_sets("natural", data, [1])
    assert tabular.NaturalShift().test_sets("natural", data, []) == [test_set]
    assert (test_set.name, data.task.shape) == ("natural/year=2021", (2,))
    np.testing.assert_array_equal(test_set.split.labels, PEOPLE.ill[late] == "yes")
    assert len(data.train) + len(data.validation) + len(data.test) == (~late).sum()
    assert test_set.split.inputs[:, 0].min() > 50


def test_each_shift_of_a_table_changes_its_own_columns(load):
    data = load(pd.concat([PEOPLE] * 25), group="none")
    clean = data.test.inputs
    noise = shifted(tabular.FeatureNoise((0.5,)), data) - clean
    assert noise.std(axis=0) == pytest.approx([0.5, 0.5, 0], abs=0.03)
    rows = shifted(tabular.UnseenCategories((0.3,)), data)
    assert (rows != clean).mean(axis=0) == pytest.approx([0, 0, 0.3], abs=0.04)
    assert (rows[rows != clean] == UNSEEN).all()
    with pytest.raises(InputError, match="from 0 to 1"):
        tabular.UnseenCategories((30,))


def test_shifts_of_text_change_words_at_their_rate(load):
    texts = [" ".join(f"w{i}" for i in range(40 + row % 20)) for row in range(200)]
    data = load(PEOPLE.assign(note=texts), text="note")
    clean = data.test.inputs
    is_word = clean != tokens.PADDING
    fewer = shifted(tabular.DroppedWords((0.3,)), data)
    assert np.count_nonzero(fewer) / is_word.sum() == pytest.approx(0.7, abs=0.03)
    for before, after in zip(clean, fewer, strict=True):
        kept = before[np.isin(before, after) & (before != tokens.PADDING)]
        np.testing.assert_array_equal(np.trim_zeros(after, "b"), kept)
    other = shifted(tabular.ReplacedWords((0.3,)), data)
    assert (other != clean)[is_word].mean() == pytest.approx(0.3, abs=0.03)
    assert not other[~is_word].any()
    assert tokens.FIRST_WORD <= other[is_word].min() <= other.max() < data.task.categories[0]


def test_the_vocabulary_knows_neither_test_texts_nor_held_out_classes(tmp_path):
    for part, extra in (("train", ""), ("test", " novel novel")):
        for name in ("cat", "dog", "eel"):
            (tmp_path / part / name).mkdir(parents=True)
            for index in range(5):
                (tmp_path / part / name / f"{index}.txt").write_text(f"A{extra} {name}, a a!")
    data = hold_out(OwnData(str(tmp_path), length=3).load(), ["dog"])
    assert (data.task.classes, data.task.categories) == (("cat", "eel"), (tokens.FIRST_WORD + 3,))
    assert data.train.inputs[0].tolist() == [2, 3, 2]
    assert data.test.inputs[0].tolist() == [2, tokens.UNKNOWN, tokens.UNKNOWN]
    assert len(data.ood["held_out"]) == 5


def test_the_only_useful_column_may_be_text(load):
    frame = pd.DataFrame({"id": range(200), "note": [f"see you at {i}" for i in range(200)]})
    assert load(frame.assign(ill=PEOPLE.ill)).task.kind == "text"
    assert "dataset.text=note" in load(PEOPLE.assign(note=frame.note)).notes[0]


def test_free_text_with_repeats_is_no_category(load):
    frame = PEOPLE[["ill"]].assign(note=[f"see you at {i % 140}" for i in range(200)])
    assert load(frame).task.kind == "text"
    assert load(frame, categorical="note").task.kind == "table"


def test_a_column_of_bytes_is_one_of_categories(tmp_path):
    PEOPLE.assign(raw=[b"\xff", b"\xfe"] * 100).to_parquet(tmp_path / "raw.parquet")
    assert OwnData(str(tmp_path / "raw.parquet"), target="ill").load().task.categories == (4, 3)


def test_extrapolation_takes_no_scale_from_the_rows_that_it_tests_on(load):
    whole = load(shift_column="year", shift_values=2021)
    data = Extrapolation().withhold(whole)
    ages = data.train.inputs[:, 0]
    assert (ages.mean(), ages.std()) == pytest.approx((0, 1), abs=1e-5)
    late = PEOPLE.year == 2021
    line = np.polyfit(data.natural["year=2021"].inputs[:, 0], PEOPLE.age[late], 1)
    splits = data.train, data.validation, data.test, *data.withheld
    restored = np.polyval(line, np.concatenate([split.inputs[:, 0] for split in splits]))
    np.testing.assert_allclose(np.sort(restored), np.sort(PEOPLE.age[~late]), atol=1e-3)


def test_newsgroups_trains_on_the_even_classes(monkeypatch):
    groups = "alt.atheism comp.graphics comp.os.ms-windows.misc comp.sys.ibm.pc.hardware "
    groups += "comp.sys.mac.hardware comp.windows.x misc.forsale rec.autos rec.motorcycles "
    groups += "rec.sport.baseball rec.sport.hockey sci.crypt sci.electronics sci.med sci.space "
    groups += "soc.religion.christian talk.politics.guns talk.politics.mideast talk.politics.misc "
    names = (groups + "talk.religion.misc").split()
    posts = SimpleNamespace(data=names * 4, target=np.arange(80) % 20, target_names=names)
    monkeypatch.setattr(sklearn.datasets, "fetch_20newsgroups", lambda **_: posts)
    data = load_dataset("newsgroups20", "dataset.download=false")
    assert data.task.classes == tuple(names[::2])
    assert (len(data.test), len(data.ood["held_out"])) == (40, 40)


def test_newsgroups_that_are_not_there(monkeypatch, tmp_path):
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    with pytest.raises(InputError, match="cannot get 20 Newsgroups"):
        Newsgroups(download=False).load()
