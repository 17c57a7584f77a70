"""What makes each single-pass method, and each score from features, that method."""

import dataclasses

import jax
import numpy as np
import pytest
from flax import nnx
from scipy import special, stats
from sklearn.covariance import EmpiricalCovariance
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from shiftbench.core.errors import InputError
from shiftbench.datasets.sources.embedded import MnistSmall
from shiftbench.methods.ensemble import Ensemble
from shiftbench.methods.evidential import Dirichlets, Evidential, SquaredRisk, kl_to_uniform
from shiftbench.methods.inference.features import features_of
from shiftbench.methods.knn import KNN
from shiftbench.methods.learned_confidence import Hints, LearnedConfidence
from shiftbench.methods.mahalanobis import Mahalanobis
from shiftbench.methods.networks.layers import Mode
from shiftbench.methods.networks.mlp import MLP
from shiftbench.methods.objective import Batch, Step
from shiftbench.methods.sngp import SNGP
from shiftbench.methods.training.driver import train
from shiftbench.methods.training.recipe import Recipe
from shiftbench.methods.tta import TTA

from helpers import train_settings

RECIPE = Recipe(MLP((32,)), train_settings(epochs=30, batch_size=32, learning_rate=0.003))


def fit(method, data):
    trained = train(method.recipes(RECIPE), data)
    return trained, method.predictor(trained, data)


@jax.jit
def predict(predictor, pixels):
    return predictor(pixels / 255).pool()


def step_at(number):
    return Step(Mode(), jax.random.key(0), number, 100, 1_000)


def as_outputs(inputs, mode):
    return inputs


@pytest.fixture(scope="module")
def sngp(digits):
    return fit(SNGP(bound=1.5, features=256, length_scale=5.0, mean_field=20.0), digits)


def test_sngp_scales_down_to_the_bound_and_never_up(sngp):
    layer = nnx.clone(sngp[0][0].network.body.layers[1].layers[1])
    identity = np.eye(784, dtype=np.float32)
    assert np.linalg.norm(layer.kernel[...], 2) > 1.7
    assert np.linalg.norm(layer(identity, Mode()) - layer.bias[...], 2) == pytest.approx(1.5, 0.02)
    layer.bound = 100.0
    np.testing.assert_allclose(
        layer(identity, Mode()) - layer.bias[...], layer.kernel[...], atol=1e-6
    )


def test_sngp_is_a_gaussian_process_on_its_features(sngp, digits):
    (trained,), predictor = sngp
    hidden = [features_of(trained.network, split) for split in (digits.train, digits.test)]
    seen, new = (np.float64(trained.network.head.fourier_features(rows)) for rows in hidden)
    rbf = np.exp(-np.square(hidden[1][:, None] - hidden[1]).sum(axis=-1) / (2 * 5.0**2))
    assert np.abs(new @ new.T * 2 / 256 - rbf).mean() < 0.08

    # In function space, with unit noise: k** − k*ᵀ(K + I)⁻¹k*.
    cross = seen @ new.T
    explained = cross * np.linalg.solve(seen @ seen.T + np.eye(len(seen)), cross)
    variance = np.square(new).sum(axis=1) - explained.sum(axis=0)
    prediction = predict(predictor, digits.test.inputs)
    np.testing.assert_allclose(prediction.scores["gp_variance"], variance, rtol=1e-3)
    logits = trained.network(digits.test.inputs / 255, Mode()) / np.sqrt(1 + 20 * variance)[:, None]
    np.testing.assert_allclose(prediction.log_probs, special.log_softmax(logits, 1), atol=1e-3)


def test_sngp_variance_rises_away_from_the_data(sngp, digits, random):
    noise = random.normal(size=digits.test.inputs.shape)
    moved = [predict(sngp[1], digits.test.inputs + std * noise) for std in (0, 100, 200, 400)]
    variances = [prediction.scores["gp_variance"].mean() for prediction in moved]
    assert (np.diff(variances) > 0).all()
    assert variances[-1] > 3 * variances[0]


def test_learned_confidence_meets_its_budget_and_is_lower_on_errors():
    data, method = MnistSmall().load(), LearnedConfidence(budget=0.5)  # Too many to memorise.
    recipe = Recipe(MLP((32, 32)), train_settings(epochs=8, batch_size=64, learning_rate=0.003))
    predictor = method.predictor(train(method.recipes(recipe), data), data)
    spent = -np.log1p(-predict(predictor, data.train.inputs).scores["learned_doubt"]).mean()
    assert spent == pytest.approx(0.5, rel=0.1)
    prediction = jax.device_get(predict(predictor, data.validation.inputs))
    wrong = prediction.log_probs.argmax(axis=1) != data.validation.labels
    doubt = prediction.scores["learned_doubt"]
    assert stats.mannwhitneyu(doubt[wrong], doubt[~wrong], alternative="greater").pvalue < 1e-6


@pytest.mark.parametrize(("budget", "divisor"), [(0.3, 0.99), (0.6, 1.01)])
def test_half_the_examples_get_hints_and_their_price_follows_the_budget(budget, divisor):
    probs, confidence, target = np.array([0.1, 0.9]), 0.6, np.array([0.8, 0.2])
    outputs = np.append(np.log(probs), special.logit(confidence))
    batch, hints = Batch(*(np.tile(x, (20_000, 1)) for x in (outputs, target))), Hints(budget)
    loss, memory = hints(as_outputs, hints.initial(), batch, step_at(0))
    hinted = confidence * probs + (1 - confidence) * target
    expected = -target @ (np.log(probs) + np.log(hinted)) / 2 - 0.1 * np.log(confidence)
    assert loss == pytest.approx(expected, abs=0.01)
    assert np.exp(memory) == pytest.approx(0.1 / divisor, rel=1e-5)


def test_the_dirichlet_kl_agrees_with_scipy(random):
    alphas = 1 + random.exponential(size=(20, 5)) * np.geomspace(0.01, 100, 20)[:, None]
    expected = [-stats.dirichlet(alpha).entropy() - np.log(24) for alpha in alphas]
    np.testing.assert_allclose(jax.jit(kl_to_uniform)(alphas), expected, atol=1e-3)


@pytest.mark.parametrize(("number", "weight"), [(0, 0), (10, 1), (90, 2)])
def test_the_evidential_loss_is_the_expected_error_and_a_rising_penalty(random, number, weight):
    batch = Batch(np.array([[3.0, 2.0, -1.0]]), np.array([[1.0, 0, 0]]))
    loss, _ = SquaredRisk("relu", 2.0, 0.2)(as_outputs, (), batch, step_at(number))
    error = np.square(random.dirichlet([4, 3, 1], 200_000) - batch.targets).sum(axis=1).mean()
    divergence = -stats.dirichlet([1, 3, 1]).entropy() - np.log(2)
    assert loss == pytest.approx(error + weight * divergence, abs=3e-3)


@pytest.mark.parametrize(
    "alphas", [[[1, 1, 1]], [[20_000, 3, 1]], [[9, 2, 1], [1, 30, 4], [2, 2, 2]]]
)
def test_pooled_dirichlets_agree_with_draws_from_them(random, alphas):
    prediction = jax.jit(Dirichlets.pool)(Dirichlets(np.log(alphas)[:, None], {}))
    log_probs, scores = prediction.log_probs, prediction.scores
    draws = np.concatenate([random.dirichlet(alpha, 200_000) for alpha in alphas])
    mean, expected_entropy = draws.mean(axis=0), stats.entropy(draws, axis=1).mean()
    np.testing.assert_allclose(np.exp(log_probs[0]), mean, rtol=0.01)
    expected = {
        "expected_entropy": expected_entropy,
        "mutual_information": stats.entropy(mean) - expected_entropy,
        "expected_kl": stats.entropy(draws, random.permutation(draws), axis=1).mean(),
        "softmax_variance": draws.var(axis=0).sum(),
    }
    for name, value in expected.items():
        assert scores[name][0] == pytest.approx(value, rel=0.015), name


def test_mahalanobis_agrees_with_scikit_learn_despite_dead_units_and_absent_classes(random):
    labels = random.choice([0, 2, 5], 300)
    features = random.normal(size=(300, 8)) @ random.normal(size=(8, 8)) + labels[:, None] + 30
    features[:, 3] = 0
    queries = features[:40] + random.normal(size=(40, 8))
    means = {label: features[labels == label].mean(axis=0) for label in (0, 2, 5)}
    within = EmpiricalCovariance().fit(features - [means[label] for label in labels])
    expected = np.min([within.mahalanobis(queries - mean) for mean in means.values()], axis=0)
    ours = Mahalanobis().fit(np.float32(features), labels)(np.float32(queries))
    np.testing.assert_allclose(ours["mahalanobis"], expected, rtol=1e-3)


def kth_distance(features, queries, k):
    search = NearestNeighbors(n_neighbors=k).fit(normalize(np.float64(features)))
    return search.kneighbors(normalize(np.float64(queries)))[0][:, -1]


@pytest.mark.parametrize("k", [1, 7, 200])
def test_knn_agrees_with_scikit_learn(random, k):
    features = random.normal(size=(230, 6)).astype(np.float32)
    features[[25, 100]] = 0
    ours = KNN(neighbours=k).fit(features[30:], None)(features[20:40])["knn"]
    np.testing.assert_allclose(ours, kth_distance(features[30:], features[20:40], k), atol=1e-5)


def test_knn_refuses_more_neighbours_than_examples():
    with pytest.raises(InputError, match="neighbours must be a whole number from 1 to 3"):
        KNN().fit(np.ones((3, 2)), None)


def test_feature_scores_average_over_members_and_leave_the_base_alone(digits):
    base, images = Ensemble(members=2, base=Evidential()), digits.test.inputs
    trained, predictor = fit(base, digits)
    plain = predict(predictor, images)
    each = [
        kth_distance(*(features_of(x.network, s) for s in (digits.train, digits.test)), 50)
        for x in trained
    ]
    for method in (KNN(base), dataclasses.replace(base, base=KNN(Evidential()))):
        scored = predict(method.predictor(trained, digits), images)
        np.testing.assert_allclose(scored.scores.pop("knn"), np.mean(each, axis=0), atol=1e-5)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), scored, plain)

    samples = jax.eval_shape(TTA(base=Mahalanobis(base)).predictor(trained, digits), images / 255)
    assert isinstance(samples, Dirichlets)
    assert samples.logits.shape == (18, 100, 10)
    assert samples.scores["mahalanobis"].shape == samples.scores["vacuity"].shape == (18, 100)
