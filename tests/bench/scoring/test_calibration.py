"""What `score` fits on, what it recommends and what it saves."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special

import shiftbench
from shiftbench.methods.calibration.calibrator import Uncalibrated
from shiftbench.scoring.inputs.read import read_predictions
from shiftbench.scoring.scorer import Scorer


def draw(seed, rows=100):
    random = np.random.default_rng(seed)
    labels = np.arange(rows) % 3
    return labels, 3 * random.normal(size=(rows, 3)) + 3 * np.eye(3)[labels]


@pytest.fixture
def table():
    """The shifted set is a copy of every third clean row."""
    labels, logits = draw(0)
    clean = pd.DataFrame(logits).add_prefix("logit_").assign(label=labels, example=range(100))
    return pd.concat([clean.assign(shift="clean"), clean[1::3].assign(shift="copy")])


def test_a_shifted_row_shares_the_fold_of_its_example(table, tmp_path):
    table.to_csv(tmp_path / "p.csv")
    outcomes = Scorer.of(read_predictions(tmp_path / "p.csv"), {}).scored("matrix").outcomes
    np.testing.assert_allclose(outcomes["copy/1"].nll, outcomes["clean"].nll[1::3])


def test_pairing_by_position_is_stated(table, tmp_path, command):
    table.to_csv(tmp_path / "ids.csv")
    table.drop(columns="example").to_csv(tmp_path / "bare.csv")
    for name, stated in (("ids.csv", False), ("bare.csv", True)):
        notes = command("score", tmp_path / name, "--calibrator", "temperature", "--json")[2]
        assert ("add an example column" in notes) == stated


def test_the_saved_calibrator_is_the_one_scored_when_kinds_are_mixed(tmp_path, command):
    (labels, logits), (val_labels, val_logits) = draw(0), draw(1)
    probs, file, saved = special.softmax(logits, axis=1), tmp_path / "p.npz", tmp_path / "c.npz"
    np.savez(file, labels=labels, probs=probs, val_labels=val_labels, val_logits=val_logits)
    output = command("score", file, "--calibrator", "vector", "--json", "--save", saved)[1]
    calibrated = shiftbench.load_calibrator(saved)(probs=probs)
    nll = -np.log(calibrated[np.arange(100), labels]).mean()
    assert nll == pytest.approx(json.loads(output)["nll"])


def test_nothing_is_recommended_without_a_comparison(tmp_path, command):
    (labels, logits), (val_labels, val_logits) = draw(0), draw(1, rows=8)
    file = tmp_path / "p.npz"
    np.savez(file, labels=labels, logits=logits, val_labels=val_labels, val_logits=val_logits)
    _, output, notes = command("score", file, "--calibrator", "platt,vector", "--json")
    assert json.loads(output)["recommended"] is None
    assert "too small to cross-fit: platt, vector" in notes


def test_no_calibrator_is_not_cross_fitted():
    labels, logits = draw(0)
    scores = shiftbench.score(labels=labels, logits=logits, calibrator=Uncalibrated())
    assert "cross_fitted" not in scores


def test_bfloat16_in_a_file_is_named(tmp_path):
    from ml_dtypes import bfloat16

    labels, logits = draw(0)
    np.savez(tmp_path / "p.npz", labels=labels, logits=logits.astype(bfloat16))
    with pytest.raises(shiftbench.InputError, match="bfloat16: save it as float32"):
        shiftbench.score(tmp_path / "p.npz")


def test_predictions_are_not_mistaken_for_a_damaged_calibrator(tmp_path):
    np.savez(tmp_path / "p.npz", logits=draw(0)[1])
    with pytest.raises(shiftbench.InputError, match="is not a saved calibrator"):
        shiftbench.load_calibrator(tmp_path / "p.npz")


def test_no_per_class_calibrator_is_recommended_where_validation_lacks_a_class(command):
    (labels, logits), (val_labels, val_logits) = draw(0), draw(1, rows=300)
    seen = {"val_labels": val_labels[val_labels < 2], "val_logits": val_logits[val_labels < 2]}
    np.savez("p.npz", labels=labels, logits=logits, **seen)
    _, output, notes = command("score", "p.npz", "--calibrator", "vector,temperature", "--json")
    scores = json.loads(output)
    assert scores["vector/nll"] > scores["nll"] and scores["recommended"] == "temperature"
    assert "lack a class: vector" in notes
