import dataclasses
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.special import softmax
from scipy.stats import norm
from sklearn.metrics import brier_score_loss, roc_auc_score

from shiftbench.core import blocks
from shiftbench.core.errors import InputError
from shiftbench.methods.predictions.categorical import Samples
from shiftbench.metrics.conformal import Conformal
from shiftbench.metrics.evidence import BlockedPredictions, Evidence
from shiftbench.metrics.selection import Referral
from shiftbench.settings.options import built_in, options_of

ECES = ["ece_equal_mass", "ece_classwise", "ece_debiased", "ece_kernel", "ece_smooth"]
NAMES = [name for name in options_of("metric") if name != "none"]


def draw(seed, count=2000, classes=5, sharpen=1.5):
    """Logits and labels; calibrated where `sharpen` is 1."""
    random = np.random.default_rng(seed)
    logits = 2 * random.standard_normal((count, classes))
    return sharpen * logits, (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def evidence(logits, labels, validation=None, clean=None):
    predictions = BlockedPredictions.of(Samples(logits[None]).pool(), labels)
    return Evidence(predictions.outcomes, predictions, lambda: validation or pytest.fail(), clean)


def of_probs(probs, labels, validation=None):
    with np.errstate(divide="ignore"):
        return evidence(np.log(probs), np.array(labels), validation)


def measure(names, seen):
    return {k: v for name in names for k, v in built_in("metric", name)(seen).items()}


# uncertainty-calibration 0.1.4 made the first three, KDEpy 1.1.12 the densities of the fourth,
# and relplot 1.0.3, whose grid is coarser, the last.
@pytest.mark.parametrize(
    ("sharpen", "expected"),
    [
        (0.6, [0.1436459539, 0.0589897598, 0.1511445512, 0.1453471, 0.14362]),
        (1.0, [0.0342789395, 0.0184881029, 0.0185958993, 0.0150071, 0.02146]),
        (1.5, [0.0954883383, 0.0437894070, 0.0972258154, 0.0930460, 0.09555]),
    ],
)
def test_calibration_errors_agree_with_their_authors_packages(sharpen, expected):
    found = measure(ECES, evidence(*draw(0, sharpen=sharpen)))
    for name, value, tolerance in zip(ECES, expected, [1e-9, 1e-9, 1e-9, 1e-6, 3e-4], strict=True):
        assert found[name] == approx(value, abs=tolerance), name


@pytest.mark.parametrize(("confidence", "right"), [(1, 100), (1, 80), (1, 0), (0.7, 90), (0.7, 0)])
def test_at_one_confidence_every_estimate_is_its_gap_to_the_accuracy(confidence, right):
    labels = (np.arange(100) >= right).astype(int)
    found = measure(ECES, of_probs(np.tile([confidence, 1 - confidence], (100, 1)), labels))
    gap, variance = abs(confidence - right / 100), right / 100 * (1 - right / 100) / 99
    assert found.pop("ece_debiased") == approx(np.sqrt(gap**2 - variance))
    assert list(found.values()) == approx([gap] * 4, abs=1e-4)


def test_smooth_ece_equals_the_width_at_which_a_direct_integral_gives_it():
    confidence = np.repeat([1, 0.5], 10)
    labels = np.repeat([0, 1, 0, 1], [8, 2, 8, 2])
    seen = of_probs(np.stack([confidence, 1 - confidence], axis=1), labels)
    found = measure(["ece_smooth"], seen)["ece_smooth"]
    t = np.linspace(0, 1, 2001)[:, None]
    kernel = sum(norm.pdf(t, x, found) for x in (confidence, -confidence, 2 - confidence))
    residual = kernel @ (confidence - (labels == 0)) / 20
    assert found == approx(np.trapezoid(np.abs(residual), t[:, 0]), abs=1e-3)


def test_a_probability_of_0_stays_in_its_own_class():
    seen = of_probs([[1.0, 0, 0], [1.0, 0, 0]], [0, 1])
    assert measure(["ece_classwise"], seen) == approx({"ece_classwise": (0.5 + 0.5 + 0) / 3})


def test_brier_parts_follow_their_definition():
    logits, labels = draw(0)
    probs, one_hot, groups = softmax(logits, axis=1), np.eye(5)[labels], logits.argmax(axis=1)
    observed = np.stack([one_hot[groups == group].mean(axis=0) for group in range(5)])[groups]
    prior = np.tile(one_hot.mean(axis=0), (len(labels), 1))
    brier, reference = brier_score_loss(labels, probs), brier_score_loss(labels, prior)
    assert measure(["brier_parts"], evidence(logits, labels)) == approx(
        {
            "brier_per_class": brier / 5,
            "brier_reliability": np.square(probs - observed).sum(axis=1).mean(),
            "brier_resolution": np.square(observed - prior).sum(axis=1).mean(),
            "brier_uncertainty": reference,
            "brier_skill": 1 - brier / reference,
        }
    )


def test_brier_parts_add_up_where_each_group_has_one_prediction():
    logits, labels = draw(0)
    seen = evidence(2 * np.eye(5)[logits.argmax(axis=1)], labels)
    _, reliability, resolution, uncertainty, _ = measure(["brier_parts"], seen).values()
    assert uncertainty - resolution + reliability == approx(seen.outcomes.brier.mean())


def test_errors_are_the_positive_class():
    logits, labels = draw(0)
    found = measure(["error_detection"], evidence(logits, labels))
    expected = roc_auc_score(logits.argmax(axis=1) != labels, -softmax(logits, axis=1).max(axis=1))
    assert found["error_auroc_confidence"] == approx(expected)
    assert "error_aupr_energy" in found and "error_aupr_mutual_information" not in found
    assert measure(["error_detection"], evidence(logits, logits.argmax(axis=1))) == {}


def test_conformal_sets_agree_with_mapie():
    """MAPIE 1.6.0, whose APS figures come from one random draw."""
    found = Conformal()(evidence(*draw(0), evidence(*draw(1, count=1999))))
    assert (found["lac_coverage"], found["lac_size"]) == approx((0.886, 1.986))
    assert (found["aps_coverage"], found["aps_size"]) == approx((0.8995, 2.153), rel=0.02)


def test_aps_takes_its_last_class_in_part():
    """Nine labels spread over the mass from 0.5 to 0.8; covering 6 of them takes 0.7 of it."""
    probs = np.tile([0.3, 0.5, 0.2], (9, 1))
    found = Conformal(0.6)(of_probs(probs[:3], [0, 1, 2], of_probs(probs, [0] * 9)))
    assert list(found.values()) == approx([2 / 3, 2, 5 / 9, 5 / 3])


@pytest.mark.parametrize("sharpen", [0.3, 30])
def test_conformal_coverage_holds_from_few_rows_however_miscalibrated(sharpen):
    found = [
        Conformal(0.8)(
            evidence(*draw(seed, 100, 5, sharpen), evidence(*draw(1000 + seed, 14, 5, sharpen)))
        )
        for seed in range(400)
    ]
    for name in ("lac_coverage", "aps_coverage"):
        assert 0.785 < np.mean([x[name] for x in found]) < 0.8 + 1 / 15, name


def test_too_few_rows_for_the_coverage_give_full_sets():
    seen = of_probs([[1.0, 0, 0]], [2], evidence(*draw(0, count=8, classes=3)))
    assert list(Conformal(0.9)(seen).values()) == [1, 3, 1, 3]


@pytest.mark.parametrize("value", [0, 1, 90, float("nan"), "high"])
@pytest.mark.parametrize("metric", [Conformal, Referral])
def test_a_rate_outside_0_to_1_is_refused(metric, value):
    with pytest.raises(InputError, match="above 0 and below 1"):
        metric(value)


def test_each_kind_of_input_gets_the_columns_that_apply():
    clean = evidence(*draw(0), evidence(*draw(1)))
    ood = evidence(draw(2, sharpen=0.5)[0], None, clean, clean.outcomes)
    suffixes = ["", "_confidence", "_expected_entropy", "_energy"]
    detection = ["ood_aupr", "ood_fpr95", "ood_fpr95_id_positive"]
    columns = {name + suffix for name in detection for suffix in suffixes}
    assert measure(NAMES, ood).keys() == columns | {"lac_size", "aps_size", "referral_share"}

    outcomes = dataclasses.replace(clean.outcomes, scores={}, nll=None, brier=None)
    top_label = measure(NAMES, Evidence(outcomes, None, clean.validation))
    errors = {f"error_{name}_confidence" for name in ("auroc", "aupr", "fpr95")}
    assert top_label.keys() == {*ECES, *errors, "aurc", "referral_share"} - {"ece_classwise"}
    assert top_label.items() <= measure(NAMES, clean).items()


@settings(max_examples=20)
@given(seed=st.integers(0, 999), count=st.integers(1, 60), scale=st.sampled_from([0, 1, 1000]))
def test_the_order_of_rows_does_not_matter_with_ties_and_masked_classes(seed, count, scale):
    logits, labels = draw(seed, count, classes=4)
    logits = logits.round() * scale
    logits[::2, 0] = -np.inf
    forward, backward = (
        measure(NAMES, evidence(logits[rows], labels[rows], evidence(logits[rows], labels[rows])))
        for rows in (slice(None), slice(None, None, -1))
    )
    assert np.isfinite(list(forward.values())).all()
    assert backward == approx(forward, abs=1e-7)


def test_blocks_precision_and_memory_order_do_not_matter(monkeypatch):
    logits, labels = draw(0)
    whole = measure(NAMES, evidence(logits, labels, evidence(logits, labels)))
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 500)
    small = np.asfortranarray(logits, np.float32), labels.astype(np.uint8)
    assert measure(NAMES, evidence(*small, evidence(*small))) == approx(whole, abs=1e-5)


def test_sums_do_not_drift_over_a_million_float32_rows():
    probs = np.tile(np.float32([0.91, 0.09]), (10**6, 1))
    found = measure(ECES, of_probs(probs, (np.arange(10**6) % 5 == 0).astype(int)))
    assert list(found.values()) == approx([0.11] * 5, abs=2e-6)


def test_many_classes_take_less_memory_than_their_predictions(random, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 2**15)
    monkeypatch.setattr(blocks, "cores", lambda: 2)
    logits, labels = random.standard_normal((4000, 1000), np.float32), np.arange(4000) % 1000
    seen = evidence(logits, labels, evidence(logits, labels))
    metrics = [built_in("metric", name) for name in ("ece_classwise", "brier_parts")]
    tracemalloc.start()
    assert all(metric(seen) for metric in (*metrics, Conformal()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < logits.nbytes / 2
