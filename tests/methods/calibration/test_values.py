"""Each calibrator beside another implementation, a plain transcription, or a known truth."""

import math

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import betaln, log_softmax, logit, softmax
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from shiftbench.methods.calibration import dirichlet_gp
from shiftbench.methods.calibration.can import AlternatingNormalisation
from shiftbench.methods.calibration.linear import Dirichlet
from shiftbench.methods.calibration.order_preserving import OrderPreserving
from shiftbench.methods.predictions.categorical import Samples
from shiftbench.settings.options import built_in


def pooled(logits):
    return Samples(logits[None]).pool()


def drawn(random, logits):
    return np.argmax(logits + random.gumbel(size=logits.shape), axis=1)


RANDOM = np.random.default_rng(0)
TRUE = RANDOM.standard_normal((1000, 3))
LABELS = drawn(RANDOM, TRUE)
LOGITS = 2 * TRUE + [0.5, 0, -0.5]
PROBS, HITS = softmax(LOGITS, axis=1), np.eye(3)[LABELS]
UNSEEN_LOGITS = 1.5 * RANDOM.standard_normal((100, 3))
UNSEEN = softmax(UNSEEN_LOGITS, axis=1)


def calibrated(calibrator, logits=UNSEEN_LOGITS, rows=1000):
    if isinstance(calibrator, str):
        calibrator = built_in("calibrator", calibrator)
    fitted = calibrator.fit(pooled(LOGITS[:rows]), LABELS[:rows])
    return np.exp(fitted.log_probs(pooled(logits)))


def normalised(scores):
    return scores / np.sum(scores, axis=-1, keepdims=True)


def mixed(scores, rows=1000):
    return (rows * normalised(np.array(scores)) + 1 / 3) / (rows + 1)


def mean_nll(logits):
    return -np.mean(np.sum(HITS * log_softmax(logits, axis=1), axis=1))


def test_matrix_is_scikit_learns_logistic_regression():
    expected = LogisticRegression(C=1e9, tol=1e-9).fit(LOGITS, LABELS).predict_proba(UNSEEN_LOGITS)
    np.testing.assert_allclose(calibrated("matrix"), expected, atol=2e-4)


def test_vector_minimises_the_nll():
    x = optimize.minimize(lambda x: mean_nll(LOGITS * x[:3] + x[3:]), np.ones(6)).x
    expected = softmax(UNSEEN_LOGITS * x[:3] + x[3:], axis=1)
    np.testing.assert_allclose(calibrated("vector"), expected, atol=2e-4)


@pytest.mark.parametrize("strength", [0.01, 3])
def test_dirichlet_minimises_the_odir_loss_of_standard_log_probs(strength):
    second, top = np.sort(np.log(PROBS))[:, -2:].T

    def logits(x, probs):
        standard = 3 * (np.log(probs) - np.median(top)) / np.median(top - second)
        return standard @ x[:9].reshape(3, 3) + x[9:]

    def loss(x):
        odir = np.mean(x[[1, 2, 3, 5, 6, 7]] ** 2) + np.mean(x[9:] ** 2)
        return mean_nll(logits(x, PROBS)) + strength * odir

    expected = softmax(logits(optimize.minimize(loss, np.zeros(12)).x, UNSEEN), axis=1)
    np.testing.assert_allclose(calibrated(Dirichlet([strength])), expected, atol=3e-4)


def test_dirichlet_regularises_only_where_classes_are_not_confused(random):
    logits = 2 * random.standard_normal((1500, 6))
    plain, confused = (
        Dirichlet().fit(pooled(logits), drawn(random, truth)).odir_lambda
        for truth in (logits, np.roll(logits, 1, axis=1))
    )
    assert confused <= 1 and plain >= 100


def test_platt_is_scikit_learns_regression_on_smoothed_targets():
    def column(k):
        positives = HITS[:, k].sum()
        targets = np.where(HITS[:, k], (positives + 1) / (positives + 2), 1 / (1002 - positives))
        x, y = np.tile(logit(PROBS[:, [k]]), (2, 1)), np.repeat([1, 0], 1000)
        model = LogisticRegression(C=1e9, tol=1e-9).fit(x, y, np.r_[targets, 1 - targets])
        return model.predict_proba(logit(UNSEEN[:, [k]]))[:, 1]

    expected = normalised(np.transpose([column(k) for k in range(3)]))
    np.testing.assert_allclose(calibrated("platt"), expected, atol=2e-4)


def test_histogram_agrees_with_netcal():
    """netcal 1.4.0, HistogramBinning(15)."""
    netcal = [
        [0.251793, 0.214491, 0.533716],
        [0.384207, 0.186911, 0.428882],
        [0.542324, 0.339973, 0.117703],
        [0.101613, 0.346641, 0.551746],
    ]
    np.testing.assert_allclose(calibrated("histogram", LOGITS[:4]), mixed(netcal), atol=2e-6)


def test_scaling_binning_agrees_with_its_authors():
    """uncertainty-calibration 0.1.4, PlattBinnerTopCalibrator; its targets are not smoothed."""
    authors = [0.4099, 0.4599, 0.5741, 0.4773, 0.6893, 0.4099, 0.4975, 0.729]
    probs = calibrated("scaling_binning", LOGITS[:8])
    np.testing.assert_allclose(probs[np.arange(8), LOGITS[:8].argmax(1)], authors, atol=4e-3)


def test_isotonic_agrees_with_scikit_learn():
    model = IsotonicRegression(out_of_bounds="clip")
    columns = [model.fit(PROBS[:, k], HITS[:, k]).predict(UNSEEN[:, k]) for k in range(3)]
    np.testing.assert_allclose(calibrated("isotonic"), mixed(np.transpose(columns)), atol=1e-9)


def test_multiclass_isotonic_agrees_with_scikit_learn():
    model = IsotonicRegression(out_of_bounds="clip").fit(PROBS.ravel(), HITS.ravel())
    expected = mixed(model.predict(UNSEEN.ravel()).reshape(-1, 3))
    np.testing.assert_allclose(calibrated("multiclass_isotonic"), expected, atol=1e-8)


def test_bbq_follows_its_definition():
    def column(k):
        probs, hits, evidences, outputs = PROBS[:120, k], HITS[:120, k], [], []
        for bins in range(1, 25):
            runs = np.array_split(np.argsort(probs), bins)
            cuts = [(probs[runs[b][-1]] + probs[runs[b + 1][0]]) / 2 for b in range(bins - 1)]
            edges, evidence = [0, *cuts, 1], 0
            for b, run in enumerate(runs):
                middle = (edges[b] + edges[b + 1]) / 2
                u, v, positives = 2 * middle / bins, 2 * (1 - middle) / bins, hits[run].sum()
                evidence += betaln(u + positives, v + len(run) - positives) - betaln(u, v)
            evidences.append(evidence)
            outputs.append([hits[runs[np.sum(p > np.array(cuts))]].mean() for p in UNSEEN[:, k]])
        return softmax(evidences) @ np.array(outputs)

    expected = mixed(np.transpose([column(k) for k in range(3)]), 120)
    np.testing.assert_allclose(calibrated("bbq", rows=120), expected, atol=1e-7)


def test_ensemble_temperature_minimises_the_brier_score_in_two_steps(random):
    logits = 6 * random.standard_normal((3000, 3))
    labels = drawn(random, logits * (random.random((3000, 1)) > 0.2))
    fitted = built_in("calibrator", "ensemble_temperature").fit(pooled(logits), labels)

    def mixture(t, w):
        return w[0] * softmax(logits / t, axis=1) + w[1] * softmax(logits, axis=1) + w[2] / 3

    def brier(t, w):
        return np.mean((mixture(t, w) - np.eye(3)[labels]) ** 2)

    t = optimize.minimize_scalar(brier, bounds=(0.05, 5), args=([1, 0, 0],)).x
    simplex = {"bounds": [(0, 1)] * 3, "constraints": optimize.LinearConstraint([1, 1, 1], 1, 1)}
    w = optimize.minimize(lambda w: brier(t, w), [1, 0, 0], tol=1e-13, **simplex).x
    assert fitted.uniform_weight == pytest.approx(0.2, abs=0.04)
    np.testing.assert_allclose(np.exp(fitted.log_probs(pooled(logits))), mixture(t, w), atol=1e-4)


@pytest.mark.parametrize("power", [0.5, 1, 3])
def test_can_follows_its_definition(power):
    def confident(row):
        ranked = np.sort(row)[::-1]
        return max(stats.entropy(ranked[:k]) / math.log(k) for k in (2, 3)) < 0.75

    anchors = [row for row in PROBS if confident(row)]

    def adjusted(row):
        raised = np.array([*anchors, row]) ** power
        return normalised(raised / raised.sum(axis=0) * (HITS.sum(axis=0) + 1))[-1]

    assert 20 < sum(map(confident, UNSEEN)) < 80
    expected = [row if confident(row) else adjusted(row) for row in UNSEEN]
    np.testing.assert_allclose(calibrated(AlternatingNormalisation(0.75, power)), expected)


def test_dirichlet_gp_with_every_row_inducing_is_scikit_learns_exact_gp(monkeypatch, random):
    monkeypatch.setattr(dirichlet_gp, "PSEUDO_COUNTS", [0.01])
    logits, unseen = LOGITS[:60], UNSEEN_LOGITS[:10]
    fitted = dirichlet_gp.DirichletGP(60, 10_000).fit(pooled(logits), LABELS[:60])
    noise = np.log(1 + 1 / (HITS[:60] + 0.01))
    targets = np.log(HITS[:60] + 0.01) - noise / 2
    spread = math.sqrt(2 * logits.var(axis=0).sum())

    def models(length):
        kernel = np.ptp(targets) ** 2 * kernels.RBF(length * spread)
        return [
            GaussianProcessRegressor(kernel, alpha=v, optimizer=None).fit(logits, y)
            for v, y in zip(noise.T, (targets - targets.mean()).T, strict=True)
        ]

    candidates = map(models, dirichlet_gp.LENGTHS)
    best = max(candidates, key=lambda gps: sum(gp.log_marginal_likelihood() for gp in gps))
    mean, deviation = np.transpose([gp.predict(unseen, return_std=True) for gp in best], (1, 2, 0))
    expected = softmax(random.normal(mean, deviation, (20_000, 10, 3)), axis=2).mean(axis=0)
    np.testing.assert_allclose(np.exp(fitted.log_probs(pooled(unseen))), expected, atol=0.01)


def bent(logits):
    return np.where(logits > 0, 1.5, 0.2) * logits


def by_rank(logits):
    """Keeps a fifth of the top gap and doubles the others."""
    second = np.sort(logits)[:, [-2]]
    return np.where(logits > second, 0.2, 2) * (logits - second)


@pytest.mark.parametrize(
    ("calibrator", "truth"),
    [
        (built_in("calibrator", "gaussian_process"), bent),
        (OrderPreserving(), bent),
        (OrderPreserving(order_invariant=True), by_rank),
    ],
)
def test_recovers_a_distortion_that_no_temperature_can(calibrator, truth, random):
    logits, unseen = 2 * random.standard_normal((2, 4000, 5))
    labels = drawn(random, truth(logits))

    def divergence(calibrator):
        log_probs = calibrator.fit(pooled(logits), labels).log_probs(pooled(unseen))
        return stats.entropy(softmax(truth(unseen), axis=1), np.exp(log_probs), axis=1).mean()

    assert divergence(calibrator) < 0.008
    assert divergence(built_in("calibrator", "temperature")) > 0.04


def test_the_order_invariant_form_ignores_the_order_of_classes():
    fitted = OrderPreserving(order_invariant=True).fit(pooled(LOGITS[:200]), LABELS[:200])
    np.testing.assert_allclose(
        fitted.log_probs(pooled(UNSEEN_LOGITS[:, ::-1]))[:, ::-1],
        fitted.log_probs(pooled(UNSEEN_LOGITS)),
    )
