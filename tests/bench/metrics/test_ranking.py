import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from shiftbench.metrics import detection
from shiftbench.metrics.evidence import Evidence
from shiftbench.metrics.outcomes import Outcomes
from shiftbench.metrics.selection import Aurc, Referral, risk_coverage

SCORES = st.lists(st.integers(-5, 20), min_size=1, max_size=60).map(np.float32)


def top_label(doubt, wrong, validation=None, clean=None):
    labels = None if wrong is None else np.array(wrong, int)
    outcomes = Outcomes(np.zeros(len(doubt), int), np.array(doubt), {}, labels)
    return Evidence(outcomes, None, lambda: validation or pytest.fail(), clean)


@given(SCORES, SCORES)
def test_detection_agrees_with_scikit_learn_with_ties_and_infinite_scores(negatives, positives):
    truth = np.repeat([0, 1], [len(negatives), len(positives)])
    scores = np.concatenate([negatives, positives])
    false_rate, true_rate, _ = roc_curve(truth, scores, drop_intermediate=False)
    sides = [np.where(side == scores.max(), np.inf, side) for side in (negatives, positives)]
    assert detection.auroc(*sides) == approx(roc_auc_score(truth, scores))
    assert detection.aupr(*sides) == approx(average_precision_score(truth, scores))
    assert detection.fpr95(*sides) == approx(false_rate[true_rate >= 0.95][0])


def test_fpr95_names_its_positive_class():
    """A tenth of the OOD inputs look surer than any clean one, and the rest less sure than all."""
    clean = top_label(np.linspace(0.2, 0.3, 300), [0] * 300).outcomes
    ood = top_label(np.repeat([0.1, 0.4], [10, 90]), None, clean=clean)
    assert detection.OodDetection()(ood) == approx(
        {
            "ood_aupr_confidence": 0.9 + 0.1 * 100 / 400,
            "ood_fpr95_confidence": 1,
            "ood_fpr95_id_positive_confidence": 0.1,
        }
    )


@given(st.lists(st.tuples(st.sampled_from([0, 1e-30, 0.3]), st.booleans()), min_size=1, max_size=5))
def test_the_risk_coverage_curve_is_the_mean_over_all_orders_of_ties(rows):
    answered = np.arange(1, len(rows) + 1)
    orders = [sorted(order, key=lambda row: row[0]) for order in itertools.permutations(rows)]
    risk = np.array(orders)[..., 1].cumsum(axis=1).mean(axis=0) / answered
    seen = top_label(*zip(*rows, strict=True))
    assert risk_coverage(seen.outcomes).coverage == approx(answered / len(rows))
    assert risk_coverage(seen.outcomes).risk == approx(risk)
    assert Aurc()(seen) == approx({"aurc": risk.mean()})


def test_referral_meets_its_error_rate_where_the_empirical_threshold_does_not(random):
    """Calibrated doubts, uniform up to 0.2: the error rate below a limit is half the limit."""
    limits, empirical = [], []
    for _ in range(400):
        doubt = np.sort(random.uniform(0, 0.2, 5000))
        seen = top_label(doubt, random.random(5000) < doubt).outcomes
        limits.append(Referral(0.05).max_doubt(seen) or 0)
        empirical.append(doubt[risk_coverage(seen).risk <= 0.05][-1])
    assert np.mean(np.array(empirical) > 0.1) > 0.4
    assert np.mean(np.array(limits) > 0.1) <= 0.05
    assert np.median(limits) > 0.07


def test_referral_keeps_its_assurance_where_every_threshold_just_misses(random):
    trials = (top_label(random.random(2000), random.random(2000) < 0.0501) for _ in range(1000))
    passed = [Referral(0.05).max_doubt(seen.outcomes) is not None for seen in trials]
    assert 0 < np.mean(passed) <= 0.05


def test_referral_chooses_on_validation_data_and_reports_on_the_test_set():
    validation = top_label(np.repeat([0.1, 0.4], 1000), np.repeat([0, 1], 1000))
    found = Referral()(top_label([0.05, 0.1, 0.1, 0.2], [0, 1, 0, 1], validation))
    assert found == approx(
        {"referral_threshold": 0.9, "referral_share": 0.25, "referral_error": 1 / 3}
    )
    for wrong in ([0], None):
        found = Referral()(top_label([0.3], wrong, validation))
        assert found == approx({"referral_threshold": 0.9, "referral_share": 1})


def test_all_is_referred_until_enough_rows_show_the_rate():
    """0.99ⁿ falls below 0.05 / 10 at n = 528."""
    few, enough = (top_label([0.1], [0], top_label([0.1] * n, [0] * n)) for n in (527, 528))
    assert Referral()(few) == {"referral_share": 1}
    assert Referral()(enough)["referral_share"] == 0
