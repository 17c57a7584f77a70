"""`shiftbench.score`, `calibrate` and the `score` command."""

import dataclasses
import gc
import json
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from sklearn import metrics

import shiftbench
from shiftbench.core import blocks
from shiftbench.methods.predictions.categorical import log_softmax
from shiftbench.scoring.inputs import validate

CASES = Path(__file__).parents[2] / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())


def draw(seed, members=1, rows=300, classes=4):
    random = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    return labels, 2 * random.normal(size=(members, rows, classes)) + 2 * np.eye(classes)[labels]


@pytest.fixture
def file(tmp_path):
    """Three times overconfident, with validation and OOD data."""
    (labels, logits), (val_labels, val_logits) = draw(0, rows=1000), draw(1, rows=1000)
    arrays = {"labels": labels, "logits": 1.5 * logits, "ood_logits": draw(2)[1] / 2}
    np.savez(tmp_path / "p.npz", **arrays, val_labels=val_labels, val_logits=1.5 * val_logits)
    return tmp_path / "p.npz"


@pytest.mark.parametrize("name", EXPECTED)
def test_case(name, command):
    case = CASES / f"{name}.npz"
    status, output, errors = command("score", case, "--json")
    if "refuse" in EXPECTED[name]:
        assert (status, output) == (1, "")
        assert case.name in errors
        assert EXPECTED[name]["refuse"] in errors.replace(case.name, "").lower()
        with pytest.raises(shiftbench.InputError, match=f"(?i){EXPECTED[name]['refuse']}"):
            shiftbench.score(**np.load(case))
        return
    expected, scores = dict(EXPECTED[name]["expect"]), json.loads(output)
    assert scores == shiftbench.score(**np.load(case))
    if "temperature" in expected:
        scaled = json.loads(command("score", case, "--calibrator", "temperature", "--json")[1])
        assert scaled["temperature"] == pytest.approx(expected.pop("temperature"), rel=1e-3)
        assert scaled["nll"] < scores["nll"]
    assert {key: scores[key] for key in expected} == pytest.approx(expected, rel=1e-6, abs=1e-6)


@given(st.integers(0, 1000), st.integers(1, 4), st.sampled_from([3, 8, 60]))
def test_metrics_equal_scikit_learn_and_scipy(seed, members, classes):
    labels, logits = draw(seed, members, classes=classes)
    ood_logits = draw(seed + 1, members, 50, classes)[1] / 2
    each = special.softmax(logits, axis=2)
    probs, ood_probs = each.mean(axis=0), special.softmax(ood_logits, axis=2).mean(axis=0)
    entropies = stats.entropy(np.concatenate([probs, ood_probs]), axis=1)
    expected = {
        "accuracy": metrics.accuracy_score(labels, probs.argmax(axis=1)),
        "nll": metrics.log_loss(labels, probs),
        "brier": metrics.brier_score_loss(labels, probs),
        "confidence": probs.max(axis=1).mean(),
        "entropy": entropies[:300].mean(),
        "expected_entropy": stats.entropy(each, axis=2).mean(),
        "mutual_information": special.rel_entr(each, probs).sum(axis=2).mean(),
        "ood_auroc": metrics.roc_auc_score(np.arange(350) >= 300, entropies),
    }
    for arrays, tolerance in (
        ({"logits": logits, "ood_logits": ood_logits}, 1e-9),
        ({"probs": each, "ood_probs": ood_probs}, 1e-9),
        ({"logits": logits.astype(np.float32), "ood_logits": ood_logits}, 1e-6),
    ):
        scores = shiftbench.score(labels=labels, **arrays)
        assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=tolerance)


def test_blocks_and_threads_change_nothing_and_a_fault_keeps_its_row(file, monkeypatch):
    whole = shiftbench.score(file, calibrator="temperature", metrics="all")
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 150)
    assert shiftbench.score(file, calibrator="temperature", metrics="all") == pytest.approx(whole)
    labels, logits = draw(0, members=2)
    logits[1, 234, 2] = np.nan
    with pytest.raises(shiftbench.InputError, match=r"234.*NaN"):
        shiftbench.score(labels=labels, logits=logits)


def test_mutual_information_survives_float32_and_is_0_for_equal_members():
    labels, logits = draw(0, members=3)
    confident = logits + 25 * np.eye(4)[labels]
    single, double = (
        shiftbench.score(labels=labels, logits=confident.astype(x))["mutual_information"]
        for x in (np.float32, np.float64)
    )
    assert single == pytest.approx(double, rel=1e-3, abs=0)
    equal = logits[[0] * 5].astype(np.float32)
    scores = shiftbench.score(labels=labels, logits=equal, ood_logits=equal / 2)
    assert scores["mutual_information"] == 0
    assert "ood_auroc_mutual_information" not in scores


def test_float32_sums_do_not_drift(random):
    confidence = random.uniform(0.94, 1, 1_000_000).astype(np.float32)
    labels = (random.random(len(confidence)) > 0.88).astype(int)
    scores = shiftbench.score(labels=labels, probs=np.stack([confidence, 1 - confidence], axis=1))
    gap = confidence.mean(dtype=np.float64) - (labels == 0).mean()
    assert scores["ece"] == pytest.approx(gap, abs=1e-7)


@pytest.mark.parametrize(
    ("row", "kind", "cause"),
    [
        ([np.inf, 0], "logits", r"\+inf"),
        ([-np.inf, -np.inf], "logits", "every logit"),
        ([1.2, -0.2], "probs", "negative"),
        ([0, 0], "probs", "sum to 0"),
        ([0.6, 0.45], "probs", "sum to 1.05"),
        ([np.nan, 1], "probs", "NaN"),
    ],
)
@pytest.mark.parametrize("members", [1, 3])
def test_bad_values_are_refused(row, kind, cause, members):
    values = np.full((members, 4, 2), 0.5)
    values[-1, 2] = row
    with pytest.raises(shiftbench.InputError, match=cause):
        shiftbench.score(labels=[0, 1, 0, 1], **{kind: values})


def test_each_set_is_checked_once_however_often_it_is_pooled(file, command, monkeypatch):
    seen = []
    monkeypatch.setattr(validate, "_check_block", lambda raw, *_: seen.append(raw.shift))
    assert command("score", file, "--calibrator", "temperature,vector", "--metric", "all")[0] == 0
    assert sorted(seen) == ["clean", "ood/given", "validation"]


def test_faulty_validation_data_is_refused_even_if_nothing_is_fitted():
    labels, (logits,) = draw(0)
    faulty = np.where(np.arange(300)[:, None] == 7, np.nan, logits)
    with pytest.raises(shiftbench.InputError, match=r"val_logits, row 7 .*NaN"):
        shiftbench.score(labels=labels, logits=logits, val_labels=labels, val_logits=faulty)


def test_huge_logits_are_refused_only_where_members_overflow():
    logits = np.array([[[-np.inf, 1e308], [1, 0]]])
    assert shiftbench.score(labels=[1, 0], logits=logits)["accuracy"] == 1
    with pytest.raises(shiftbench.InputError, match="too large to add"):
        shiftbench.score(labels=[1, 0], logits=logits[[0, 0]])


@pytest.mark.parametrize("classes", [3, 100, 1000])
def test_only_rows_far_from_a_sum_of_1_are_renormalised(classes):
    labels, (logits,) = draw(0, classes=classes)
    rounded = special.softmax(logits, axis=1).round(3)
    sums = rounded.sum(axis=1)
    confidence = rounded.max(axis=1) / np.where(np.abs(sums - 1) > 0.0115, sums, 1)
    scores = shiftbench.score(labels=labels, probs=rounded)
    assert scores["confidence"] == pytest.approx(confidence.mean())


def test_an_infinite_nll_says_how_many_rows_cause_it(command, tmp_path):
    np.savez(tmp_path / "p.npz", labels=[0, 1, 1], probs=[[1, 0], [1, 0], [0.5, 0.5]])
    assert "1 rows give their label probability 0" in command("score", "p.npz")[1]
    scores = json.loads(command("score", "p.npz", "--json")[1], parse_constant=pytest.fail)
    assert (scores["nll"], scores["infinite_nll_rows"]) == (np.inf, 1)


@given(st.integers(0, 1000), st.integers(-6, 6), st.sampled_from([np.float32, np.float64]))
def test_temperature_minimises_the_nll_at_any_scale(seed, exponent, dtype):
    labels, (logits,) = draw(seed)

    def nll(temperature):
        return -special.log_softmax(logits / temperature, axis=1)[np.arange(300), labels].mean()

    best = optimize.minimize_scalar(nll, bounds=(0.1, 20), options={"xatol": 1e-8}).x
    scaled = (logits * 10.0**exponent).astype(dtype)
    fitted = shiftbench.calibrate("temperature", labels=labels, logits=scaled)
    assert fitted.temperature == pytest.approx(best * 10.0**exponent, rel=1e-5)


@pytest.mark.parametrize(("labels", "cause"), [([0, 1], "misclassified"), ([1, 0], "chance")])
def test_a_temperature_that_does_not_exist_is_an_error(labels, cause):
    with pytest.raises(shiftbench.InputError, match=cause):
        shiftbench.calibrate("temperature", labels=labels, logits=[[2, 0], [0, 1]])


@dataclasses.dataclass(frozen=True)
class Memoriser:
    """Sure of the label of each row that it was fitted on, and uniform elsewhere."""

    seen: tuple = ()

    def fit(self, prediction, labels):
        return Memoriser(tuple(zip(prediction.log_probs[:, 0], labels, strict=True)))

    def log_probs(self, prediction):
        seen, logits = dict(self.seen), np.zeros(prediction.log_probs.shape)
        for row, value in zip(logits, prediction.log_probs[:, 0], strict=True):
            if value in seen:
                row[seen[value]] = 50
        return log_softmax(logits)


def test_no_row_is_scored_by_a_fit_that_saw_it():
    labels, logits = draw(0)
    crossed = shiftbench.score(labels=labels, logits=logits, calibrator=Memoriser())
    assert (crossed["nll"], crossed["cross_fitted"]) == (pytest.approx(np.log(4)), 1)
    leaky = {"labels": labels, "logits": logits, "val_labels": labels, "val_logits": logits}
    assert shiftbench.score(**leaky, calibrator=Memoriser())["nll"] < 1e-9


def test_the_recommendation_does_not_look_at_the_test_labels(file, command):
    arguments = "score", file, "--calibrator", "temperature,histogram", "--json"
    first = json.loads(command(*arguments)[1])
    arrays = dict(np.load(file))
    np.savez(file, **arrays | {"labels": (arrays["labels"] + 1) % 4})
    second = json.loads(command(*arguments)[1])
    assert second["histogram/nll"] < second["temperature/nll"]
    assert first["recommended"] == second["recommended"] == "temperature"


def test_all_calibrators_give_one_table_a_picture_and_the_best_one_saved(file, command):
    status, output, _ = command(
        "score", file, "--calibrator", "all", "--plot", "p.png", "--save", "c.npz"
    )
    assert status == 0
    assert max(map(len, output.splitlines())) <= 100
    assert "could not be fitted" not in output
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    arrays = np.load(file)
    probs = shiftbench.load_calibrator("c.npz")(logits=arrays["logits"])
    assert f" {metrics.log_loss(arrays['labels'], probs):.4f} " in output


def test_a_saved_calibrator_is_the_same_and_refuses_other_input(tmp_path):
    labels, (logits,) = draw(0)
    fitted = shiftbench.calibrate("temperature", labels=labels, logits=logits)
    fitted.save(tmp_path / "c")
    expected = special.softmax(logits / fitted.temperature, axis=1)
    for copy in (shiftbench.load_calibrator(tmp_path / "c"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_allclose(copy(logits=logits), expected, atol=1e-12)
    with pytest.raises(shiftbench.InputError, match="logits of 4 classes"):
        fitted(logits=logits[:, :3])


def test_filed_predictions_stand_beside_a_run_and_give_its_numbers(command, tmp_path):
    (row, *_) = shiftbench.run("train.epochs=1", "severities=0", "metric=aurc").itertuples()
    (cached,) = tmp_path.glob(f"results/cache/predictions/*/{row.test_set}.npz")
    (examples,) = tmp_path.glob(f"results/runs/*/examples/{row.test_set}.npz")
    np.savez("p.npz", labels=np.load(examples)["labels"], logits=np.load(cached)["log_probs"])
    filing = "--name", "mine", "--dataset", "mnist_small", "--metric", "aurc"
    assert command("score", "p.npz", *filing)[0] == 0
    mine = shiftbench.load_results().query("method == 'mine'").iloc[0]
    for metric in ("accuracy", "nll", "brier", "ece", "aurc"):
        assert mine[metric] == pytest.approx(getattr(row, metric), abs=1e-6)
    assert command("compare", "--metric", "nll")[1].count(f"{row.nll:.4f}") == 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--calibrator temp", "Unknown calibrator"),
        ("--metric smooth", "ece_smooth"),
        ("--coverage 90", "coverage"),
        ("--save c.npz", "needs a --calibrator"),
        ("--calibrator temperature --save p.npz", "overwrite"),
        ("--results here", "--name"),
        ("--plot p.bmp", ".png"),
    ],
)
def test_bad_flags_are_named(file, command, flags, words):
    status, output, errors = command("score", file, *flags.split())
    assert (status, output) == (1, "")
    assert words in errors


def test_scoring_lets_go_of_its_input(random):
    logits = random.normal(size=(90, 3)) + np.eye(3)[np.arange(90) % 3]
    alive = weakref.ref(logits)
    gc.disable()
    try:
        shiftbench.score(labels=np.arange(90) % 3, logits=logits, calibrator="temperature")
        del logits
        assert alive() is None
    finally:
        gc.enable()
