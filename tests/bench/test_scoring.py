import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats
from sklearn import metrics

import shiftbench

CASES = Path(__file__).parent.parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())


def draw(seed, members=1, rows=300, classes=4):
    random = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    return labels, 2 * random.normal(size=(members, rows, classes)) + 2 * np.eye(classes)[labels]


@pytest.mark.parametrize("name", EXPECTED)
def test_case(name):
    arrays = dict(np.load(CASES / f"{name}.npz"))
    validation = {key[4:]: arrays.pop(key) for key in list(arrays) if key.startswith("val_")}
    if "refuse" in EXPECTED[name]:
        with pytest.raises(shiftbench.InputError, match=f"(?i){EXPECTED[name]['refuse']}"):
            shiftbench.score(**arrays)
        return
    expected, scores = dict(EXPECTED[name]["expect"]), shiftbench.score(**arrays)
    if "temperature" in expected:
        fitted = shiftbench.calibrate("temperature", **validation)
        assert fitted.temperature == pytest.approx(expected.pop("temperature"), rel=1e-3)
    assert {key: scores[key] for key in expected} == pytest.approx(expected, rel=1e-6, abs=1e-6)


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(3, 8))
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
    scores = shiftbench.score(labels=labels, logits=logits, ood_logits=ood_logits)
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-9)


def test_an_infinite_nll_says_how_many_rows_cause_it():
    scores = shiftbench.score(labels=[0, 1, 1], probs=[[1, 0], [1, 0], [0.5, 0.5]])
    assert (scores["nll"], scores["infinite_nll_rows"]) == (np.inf, 1)


@given(st.integers(0, 1000), st.integers(-6, 6))
def test_temperature_minimises_the_nll_at_any_scale(seed, exponent):
    labels, (logits,) = draw(seed)

    def nll(temperature):
        return -special.log_softmax(logits / temperature, axis=1)[np.arange(300), labels].mean()

    best = optimize.minimize_scalar(nll, bounds=(0.1, 20), options={"xatol": 1e-8}).x
    fitted = shiftbench.calibrate("temperature", labels=labels, logits=logits * 10.0**exponent)
    assert fitted.temperature == pytest.approx(best * 10.0**exponent, rel=1e-5)


@pytest.mark.parametrize(("labels", "cause"), [([0, 1], "misclassified"), ([1, 0], "chance")])
def test_a_temperature_that_does_not_exist_is_an_error(labels, cause):
    with pytest.raises(shiftbench.InputError, match=cause):
        shiftbench.calibrate("temperature", labels=labels, logits=[[2, 0], [0, 1]])
