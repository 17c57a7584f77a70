import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16

from shiftbench import InputError
from shiftbench.scoring.inputs.arrays import from_arrays
from shiftbench.scoring.inputs.read import read_predictions

CASES = Path(__file__).parents[3] / "cases"
LOGITS = np.arange(6, dtype=np.float32).reshape(2, 3)
GOOD = {"labels": [0, 2], "logits": LOGITS}
TOP = {"true_label": [0, 2], "pred_label": [1, 2], "confidence": [0.5, 0.75]}


@pytest.fixture
def read(tmp_path):
    """Reads a CSV whose lines are separated by spaces."""

    def read(text):
        (tmp_path / "p.csv").write_text(text.replace(" ", "\n"), encoding="utf-8")
        return read_predictions(tmp_path / "p.csv")

    return read


def test_an_npz_gives_its_sets_and_ignores_unrelated_arrays(tmp_path):
    path, members = tmp_path / "p.npz", np.stack([LOGITS, -LOGITS])
    extra = {"ood_labels": [-1], "train_labels": [9], "label_values": [0], "config": {"a": 1}}
    np.savez(path, **GOOD, VAL_LABELS=[1.0, 0.0], val_probs=LOGITS, ood_logits=members, **extra)
    found = read_predictions(path)
    clean, ood = found.sets
    assert (clean.kind, clean.shift, clean.labels.tolist()) == ("logits", "clean", [0, 2])
    assert (found.validation.kind, found.validation.labels.tolist()) == ("probs", [1, 0])
    assert (ood.shift, ood.labels) == ("ood/given", None)
    np.testing.assert_array_equal(ood.values, members, strict=True)
    assert ood.locate(1, 0) == f"{path}: ood_logits, member 1, row 0 (counting from 0)"


def test_an_npz_is_read_without_the_heavy_libraries():
    script = (
        "import sys, pathlib, shiftbench.scoring.inputs.read as files;"
        "files.read_predictions(pathlib.Path(sys.argv[1]));"
        "assert not {'jax', 'pandas', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, CASES / "huge_logits.npz"], check=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, bfloat16])
def test_floats_are_not_copied(dtype):
    logits = LOGITS.astype(dtype)
    (clean,) = from_arrays({"labels": [[0], [2]], "logits": logits, "probs": None}).sets
    assert clean.values.shape == (1, 2, 3) and np.shares_memory(clean.values, logits)


class Tensor:
    """Refuses what a PyTorch tensor refuses."""

    def __init__(self, array, requires_grad=True):
        self.array, self.requires_grad, self.dtype = array, requires_grad, f"torch.{array.dtype}"

    def detach(self):
        return Tensor(self.array, False)

    def cpu(self):
        return self

    def view(self, dtype):
        return Tensor(self.array.view(dtype), self.requires_grad)

    def numpy(self):
        assert not self.requires_grad and self.array.dtype != bfloat16
        return self.array


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_tensors_and_lists_of_them(monkeypatch, dtype):
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(int16=np.int16))
    tensor = Tensor(LOGITS.astype(dtype))
    clean, ood = from_arrays(GOOD | {"logits": tensor, "ood_logits": [tensor, tensor]}).sets
    np.testing.assert_array_equal(clean.values.astype(float), [LOGITS])
    np.testing.assert_array_equal(ood.values.astype(float), [LOGITS, LOGITS])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (GOOD | {"labels": [0, 3]}, "row 1 .* label 3 is not a whole number from 0 to 2"),
        (GOOD | {"labels": [-1, 0]}, "row 0 .* label -1"),
        (GOOD | {"labels": [1, 3]}, "subtract 1"),
        (GOOD | {"labels": [0, 0.5]}, "label 0.5"),
        (GOOD | {"labels": [0, np.nan]}, "label nan"),
        (GOOD | {"labels": ["cat", "dog"]}, "3 columns have no names.*--classes"),
        (GOOD | {"labels": [0]}, r"labels must have shape \(2,\)"),
        (GOOD | {"labels": np.eye(3)[:2] / 2}, "one-hot"),
        (GOOD | {"labels": None}, "without labels"),
        (GOOD | {"logits": None}, "either logits or probs"),
        (GOOD | {"probs": LOGITS}, "not both"),
        (GOOD | {"logits": [0.2, 0.7]}, "for 0 or for 2.*--classes 0,2"),
        (GOOD | {"logits": np.ones((0, 3))}, "N ≥ 1"),
        (GOOD | {"logits": [[1, 2], [1]]}, "ragged"),
        (GOOD | {"logits": [["a", "b"], ["c", "d"]]}, "real numbers"),
        (GOOD | {"logits": np.broadcast_to(0, (99, 50_000, 1000))}, "limit is 2,000,000,000"),
        (GOOD | {"ood_logits": LOGITS[:, :2]}, "2 classes, but the test set has 3"),
        (GOOD | {"val_logits": LOGITS}, "without val_labels"),
        (GOOD | {"val_labels": [0, 1]}, "val_logits or val_probs"),
        (GOOD | {"odd_logits": LOGITS}, "Did you mean 'ood_logits'.*Choose from"),
        (GOOD | {"logits_validation": LOGITS}, "Unknown key"),
        (TOP | {"pred_label": [1]}, "pred_label must have shape"),
        (TOP | {"true_label": [2, -1]}, "row 1 .* true_label '-1'"),
        (TOP | {"pred_label": ["a", "b"]}, "names and the other numbers"),
        (TOP | {"confidence": LOGITS}, r"must be \[N\]"),
    ],
)
@pytest.mark.parametrize("source", ["", "p.npz"])
def test_bad_arrays(arrays, cause, source):
    with pytest.raises(InputError, match=f"^{source}.*{cause}"):
        from_arrays(arrays, source=source)


@pytest.mark.parametrize("extra", ["weights", "confidence"])
def test_a_call_allows_no_extra_key(extra):
    with pytest.raises(InputError, match=extra):
        from_arrays(GOOD | {extra: [1, 1]})


def test_the_top_label_form(read):
    table = read("true_label,pred_label,confidence 0,1,0.5 2,2,0.75")
    for (clean,) in (from_arrays(TOP).sets, table.sets):
        assert clean.kind == "confidence"
        columns = clean.labels, clean.predicted, clean.values
        assert [column.tolist() for column in columns] == list(TOP.values())


@pytest.mark.parametrize(
    ("rows", "correct"),
    [
        ("Cat,cat,1 dog,cat,1 None,None,1", [True, False, True]),
        ("a,A,1 A,A,1 a,a,1", [False, True, True]),
        ("TRUE,1,1 FALSE,1,1", [True, False]),
        ("e\u0301,\u00e9,1 e,\u00e9,1", [True, False]),
    ],
)
def test_top_labels_may_be_names(read, rows, correct):
    (clean,) = read(f"true_label,pred_label,confidence {rows}").sets
    assert (clean.labels == clean.predicted).tolist() == correct


@given(st.integers(0, 1000), st.integers(1, 3), st.sampled_from([".csv", ".tsv", ".parquet"]))
def test_a_shuffled_table_gives_back_its_arrays(tmp_path_factory, seed, members, suffix):
    random = np.random.default_rng(seed)
    sets = [("test", "clean", 0), ("test", "fog", 2), ("test", "fog", 10), ("ood", "svhn", 0)]
    sets.append(("val", "", 0))
    logits, labels = random.normal(size=(5, members, 11, 12)), random.integers(12, size=11)
    frame = pd.DataFrame(logits.reshape(-1, 12)).add_prefix("Logit_")
    which, frame["member"], frame["example"] = np.indices(logits.shape[:3]).reshape(3, -1)
    frame[["split", "shift", "severity"]] = pd.DataFrame([sets[index] for index in which])
    frame["LABEL"] = np.where(which == 3, np.nan, labels[frame["example"]])
    frame = frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    path = tmp_path_factory.mktemp("table") / f"p{suffix}"
    if suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, **({"sep": "\t", "decimal": ","} if suffix == ".tsv" else {}))

    found = read_predictions(path)
    each = [*found.sets, found.validation]
    names = [("clean", 0), ("fog", 2), ("fog", 10), ("ood/svhn", 0), ("validation", 0)]
    assert [(one.shift, one.severity) for one in each] == names
    np.testing.assert_allclose([one.values for one in each], logits, rtol=0, atol=1e-12)
    assert each.pop(3).labels is None
    assert all(one.labels.tolist() == labels.tolist() for one in each)
    row = frame.index.get_loc(members * 11 + 4)
    place = f"row {row} (counting from 0)" if suffix == ".parquet" else f"line {row + 2}"
    assert each[1].locate(0, 4) == f"{path}, {place}"


@pytest.mark.parametrize(
    ("header", "label"),
    [
        ("prob_0,prob_1", "1.0e+00"),
        ("prob_1,prob_2", "2"),
        ("prob_2,prob_1", "1"),
        ("prob_-1,prob_1", "1"),
        ("prob_dog,prob_cat", "CAT"),
        ("prob_dog,prob_cat", "1"),
        ("prob_a,prob_A", "A"),
        ("prob_True,prob_False", "0"),
    ],
)
def test_a_label_finds_its_column(read, header, label):
    (clean,) = read(f"label,{header} {label},0.25,0.75").sets
    assert clean.values[0, 0, clean.labels[0]] == 0.75


@pytest.mark.parametrize(
    ("columns", "rows", "cause"),
    [
        ("label", "1 0", "line 3: the label '0' is not among the columns' classes: 1, 2"),
        ("label", "1 cat", "line 3: the label 'cat'"),
        ("label", "1 ", "line 3: the label is missing"),
        ("truth", "1", "its columns are 'truth', 'prob_1'.*--label.*--probs"),
        ("label,Label", "1,1", "both 'label' and 'Label'"),
        ("label,logit_1", "1,1", "both logit and prob"),
        ("label,split", "1,test 1,train", "line 3: Unknown split 'train'"),
        ("label,split", "1,val 1,ood", "no rows whose split is test"),
        ("label,split,shift", "1,test, 1,val,fog", "line 3: validation rows cannot"),
        ("label,severity", "1,0.5", "line 2: severity must be a whole number"),
        ("label,shift,severity", "1,clean,2", "line 2: the shift 'clean' cannot"),
        ("label,member", "1,a 1,b 2,a", "line 4: member a has 2 rows .* member b has 1"),
        ("label,member", "1,a 2,b", "line 3: the label differs .* line 2"),
        ("label,member", "1,a 1,", "line 3: the member is missing"),
        ("label,example", "1,7 1,8 1,7", "line 4: example 7 repeats line 2"),
        ("label,member,example", "1,a,7 1,b,8", "line 3: member a has no row for example 8"),
    ],
)
def test_bad_tables(read, columns, rows, cause):
    lines = [f"{columns},prob_1,prob_2", *(f"{row},0.5,0.5" for row in rows.split(" "))]
    with pytest.raises(InputError, match=f"p.csv.*{cause}"):
        read(" ".join(lines))


def test_an_unknown_suffix_lists_the_formats():
    with pytest.raises(InputError, match=r"p\.pkl .* \.npz, \.csv"):
        read_predictions(Path("p.pkl"))
