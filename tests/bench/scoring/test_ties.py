"""Vote shares give the figures that their whole numbers of votes give."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

import shiftbench

FORMS = {
    "float64": lambda shares: shares,
    "float32": lambda shares: shares.astype(np.float32),
    "rounded": lambda shares: shares.round(3),
    "members": lambda shares: np.stack([shares, shares, shares]),
}


@given(st.integers(0, 1000), st.sampled_from([5, 7, 10]), st.sampled_from(list(FORMS)))
def test_equal_shares_stay_tied(seed, voters, form):
    random = np.random.default_rng(seed)
    chances = random.dirichlet(np.ones(4), 400)
    votes, labels = random.multinomial(voters, chances), random.multinomial(1, chances).argmax(1)
    test, val = (FORMS[form](x / voters) for x in np.split(votes, 2))
    scores = shiftbench.score(
        labels=labels[:200],
        probs=test,
        val_labels=labels[200:],
        val_probs=val,
        metrics="error_detection,aurc",
        coverage=0.7,
    )
    own = votes[np.arange(400), labels]
    least = np.sort(own[200:])[-math.ceil(201 * 0.7)]
    top, wrong = votes[:200].max(axis=1), votes[:200].argmax(axis=1) != labels[:200]
    expected_errors = [wrong[top == x].mean() for x in np.sort(top)[::-1]]
    expected = {
        "lac_coverage": np.mean(own[:200] >= least),
        "lac_size": np.sum(votes[:200] >= least) / 200,
        "error_auroc_confidence": metrics.roc_auc_score(wrong, -top),
        "aurc": np.mean(np.cumsum(expected_errors) / np.arange(1, 201)),
    }
    if form == "float64":
        entropy = stats.entropy(np.sort(votes[:200]), axis=1).round(9)
        expected["error_auroc"] = metrics.roc_auc_score(wrong, entropy)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_column_ties_with_its_complement(dtype):
    probs = (np.arange(1, 100) / 100).astype(dtype)
    labels = np.arange(99) % 3 > 0
    scores = shiftbench.score(labels=labels, probs=probs, metrics="error_detection")
    expected = metrics.roc_auc_score((probs > 0.5) != labels, -np.abs(np.arange(1, 100) - 50))
    assert scores["error_auroc_confidence"] == pytest.approx(expected)
