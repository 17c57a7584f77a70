"""The settings that say how a table or text is read, and cells that are easily misread."""

import numpy as np
import pandas as pd
import pytest

from shiftbench import load_dataset
from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import Dataset, Split, Task
from shiftbench.datasets.shifts.extrapolation import Extrapolation
from shiftbench.datasets.sources.user_files import OwnData
from shiftbench.datasets.tabular.columns import is_constant

ROWS = pd.DataFrame({"size": np.arange(60) ** 2 / 8, "y": ["früh", "spät"] * 30})


@pytest.fixture
def load(tmp_path):
    def load(frame=ROWS, written=None, **settings):
        frame.to_csv(tmp_path / "rows.csv", index=False, **written or {})
        return OwnData(str(tmp_path / "rows.csv"), target="y", **settings).load()

    return load


@pytest.mark.parametrize("codes", [("1.1", "1.10"), ("007", "7")])
def test_codes_that_are_spelt_differently_stay_apart(load, codes):
    assert load(ROWS.assign(y=codes * 30)).task.classes == codes
    coded = ROWS.assign(code=np.repeat(codes, 30))
    assert load(coded, categorical="code").task.categories == (3,)
    (held_out,) = load(coded, shift_column="code", shift_values=codes[1]).natural.values()
    assert len(held_out) == 30


def test_a_guessed_encoding_is_named(load):
    data = load(written={"encoding": "utf-16"})
    assert data.task.classes == ("früh", "spät")
    assert "utf_16; dataset.encoding=" in data.notes[0]
    assert load(written={"encoding": "cp850"}, encoding="cp850").task.classes == data.task.classes


def test_the_decimal_mark_settles_thousands(load):
    sizes = 900 + np.arange(60) ** 2
    german = ROWS.assign(size=[f"{x:,}".replace(",", ".") for x in sizes])
    with pytest.raises(InputError, match=r"dataset\.decimal=comma"):
        load(german, {"sep": ";"})
    read = load(german, {"sep": ";"}, decimal="comma")
    assert read.train.fingerprint == load(ROWS.assign(size=sizes)).train.fingerprint


def test_quotes_may_be_ordinary_characters(tmp_path):
    lines = [f"{x**2}\t{chr(34) * (x in (3, 30))}a\t{x % 2}\n" for x in range(60)]
    (tmp_path / "a.tsv").write_text("size\tnote\ty\n" + "".join(lines))
    with pytest.raises(InputError, match=r"dataset\.quotes=none"):
        OwnData(str(tmp_path / "a.tsv"), target="y").load()
    assert len(OwnData(str(tmp_path / "a.tsv"), target="y", quotes="none").load().test) == 12


def test_further_markers_of_missing_values(load, tmp_path):
    gaps = ROWS["size"].mask(ROWS.index % 7 == 0)
    expected = load(ROWS.assign(size=gaps)).train.fingerprint
    ROWS.assign(size=gaps.fillna(-999)).to_csv(tmp_path / "a.csv", index=False)
    np.savez(tmp_path / "a.npz", x=gaps.fillna(-999).to_numpy()[:, None], y=list(ROWS.y))
    for name in ("a.csv", "a.npz"):
        settings = f"dataset.path={tmp_path / name}", "dataset.target=y", "dataset.missing=[-999]"
        assert load_dataset("file", *settings).train.fingerprint == expected


def test_a_folder_of_texts_in_several_encodings(tmp_path):
    for name, encoding in (("a", "utf-8"), ("b", "utf-16")):
        (tmp_path / name).mkdir()
        for index in range(6):
            (tmp_path / name / f"{index}.txt").write_text(f"Größe {name}{index}", encoding)
    data = OwnData(str(tmp_path)).load()
    assert len(np.unique(data.train.inputs, axis=0)) == 1
    (note,) = data.notes
    assert "6 as utf_16" in note
    assert (
        OwnData(str(tmp_path), encoding="utf-16").load().test.fingerprint == data.test.fingerprint
    )
    with pytest.raises(InputError, match=r"b/0\.txt .*dataset\.encoding"):
        OwnData(str(tmp_path), encoding="utf-8").load()


@pytest.mark.parametrize(
    ("values", "constant"),
    [
        ([0.3, 0.1 + 0.2], True),
        ([0.3, float(np.float32(0.3))], True),
        ([0, 0.1 + 0.2 - 0.3], True),
        ([1e-19, 2e-19], False),
        ([20240101, 20240102], False),
        (1.7e9 + np.arange(100) / 10, False),
        ([52.5201, 52.5202], False),
    ],
)
def test_what_is_constant_but_for_rounding(values, constant):
    assert is_constant(np.array(values, float)) == constant


def test_rounding_sets_no_scale(load):
    frame = ROWS.assign(rate=[0.3, 0.3, 0.1 + 0.2] * 16 + [0.4] * 12, year=[1] * 48 + [2] * 12)
    data = load(frame, shift_column="year", shift_values=2)
    assert "'rate' (constant)" in data.notes[0]
    assert np.abs(data.natural["year=2"].inputs).max() < 10


def test_rounding_sets_no_scale_in_extrapolation():
    inputs = np.c_[np.linspace(-1, 1, 50), np.resize([-0.2, -0.2 + 3e-8], 50)].astype(np.float32)
    inputs[::10, 1] = 3
    split = Split(inputs, np.arange(50.0))
    data = Dataset(Task((2,), (), (), (), False, "table"), split, split, split)
    assert max(np.abs(x.inputs).max() for x in Extrapolation().withhold(data).withheld) < 10
