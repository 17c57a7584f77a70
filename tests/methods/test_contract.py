"""What every method in configs/ must do."""

import dataclasses

import jax
import numpy as np
import pytest

from shiftbench.core import devices
from shiftbench.core.errors import Unsuitable
from shiftbench.datasets.dataset import Dataset, Split
from shiftbench.datasets.testsets import TestSet
from shiftbench.methods import tta
from shiftbench.methods.ensemble import Ensemble
from shiftbench.methods.inference import evaluator
from shiftbench.methods.mc_dropout import MCDropout
from shiftbench.methods.networks.layers import Mode
from shiftbench.methods.predictions.categorical import Samples
from shiftbench.methods.svi import SVI
from shiftbench.methods.swag import SWAG
from shiftbench.methods.training.driver import train
from shiftbench.methods.training.loop import Trained
from shiftbench.methods.training.step import Stepper
from shiftbench.runner.experiment import from_config
from shiftbench.settings.compose import compose
from shiftbench.settings.options import options_of

NARROW = ("network=mlp", "network.widths=[48]", "train.learning_rate=0.01")
SHALLOW = {"resnet20": ["network.depth=8"], "wide_resnet": ["network.depth=10", "network.width=1"]}


def experiment_of(name, settings=NARROW):
    settings = [f"method={name}", "train.epochs=16", "train.batch_size=64", *settings]
    return from_config(compose(settings, multirun=False)[0])


def fit(method, base, data):
    return method.predictor(train(method.recipes(base), data), data)


def predict(predictor, split, batch_size):
    compiled = evaluator.compile_predictor(predictor, (batch_size, *split.inputs.shape[1:]))
    return evaluator.predict([compiled], TestSet("x", split), batch_size)[0][0], compiled.passes


@pytest.mark.parametrize("name", options_of("method"))
def test_contract(name, digits, random):
    experiment = experiment_of(name)
    predictor = fit(experiment.method, experiment.recipe, digits)
    prediction, passes = predict(predictor, digits.test, 50)

    assert prediction.log_probs.shape == (100, 10)
    np.testing.assert_allclose(np.exp(prediction.log_probs).sum(axis=1), 1, atol=1e-5)
    assert (prediction.log_probs.argmax(axis=1) == digits.test.labels).mean() > 0.75
    for scores in prediction.scores.values():
        assert scores.shape == (100,)
        assert np.isfinite(scores).all()
    information = prediction.scores["mutual_information"]
    assert information.min() >= 0
    if passes > 1:
        assert information.mean() > 1e-4
    elif isinstance(jax.eval_shape(predictor, digits.test.inputs[:1] / 255), Samples):
        assert (information == 0).all()

    order = random.permutation(100)
    shuffled, _ = predict(predictor, Split(digits.test.inputs[order]), 50)
    for ours, theirs in zip(jax.tree.leaves(prediction), jax.tree.leaves(shuffled), strict=True):
        np.testing.assert_allclose(ours[order], theirs, rtol=1e-5, atol=1e-5)

    blind = dataclasses.replace(digits, test=Split(np.zeros_like(digits.test.inputs)))
    again, _ = predict(fit(experiment.method, experiment.recipe, blind), digits.test, 50)
    np.testing.assert_array_equal(again.log_probs, prediction.log_probs)

    reseeded = fit(experiment.method, dataclasses.replace(experiment.recipe, seed=1), digits)
    assert not np.allclose(predict(reseeded, digits.test, 50)[0].log_probs, prediction.log_probs)


@pytest.mark.parametrize("network", options_of("network"))
@pytest.mark.parametrize(
    ("name", "passes"), [("deterministic", 1), ("mc_dropout", 32), ("svi", 32)]
)
def test_every_network_can_step_and_predict(network, name, passes, digits):
    """Traced without compiling."""
    if network == "lstm":
        text = Split(np.ones((8, 5), np.int32), np.arange(8))
        task = dataclasses.replace(digits.task, shape=(5,), kind="text", categories=(20,))
        digits = Dataset(task, text, text, text)
    experiment = experiment_of(name, [f"network={network}", *SHALLOW.get(network, [])])
    (recipe,) = experiment.method.recipes(experiment.recipe)
    stepper, split = Stepper(recipe, digits.task, len(digits.train)), digits.train
    state = jax.eval_shape(stepper.initial, recipe.keys())
    batches = np.zeros((1, 4), int)
    _, losses = jax.eval_shape(stepper.advance, state, split.inputs, split.labels, batches)
    assert (losses.shape, losses.dtype) == ((1,), np.float32)

    trained = Trained(recipe, stepper.network(state.params, state.buffers), (), 0.0)
    predictor = experiment.method.predictor([trained], digits)
    samples = jax.eval_shape(lambda call, x: call(x), predictor, split.inputs[:3] / 255)
    assert samples.logits.shape == (passes, 3, 10)


@pytest.mark.parametrize("on_cpu", [True, False])
def test_an_ensemble_averages_its_members_probabilities(digits, monkeypatch, on_cpu):
    method = Ensemble(members=2 + on_cpu)
    trained = train(method.recipes(experiment_of("ensemble").recipe), digits)
    monkeypatch.setattr(devices, "on_cpu", lambda: on_cpu)
    prediction, _ = predict(method.predictor(trained, digits), digits.test, 50)
    each = jax.jit(lambda network: jax.nn.softmax(network(digits.test.inputs / 255, Mode())))
    expected = np.mean([each(member.network) for member in trained], axis=0)
    np.testing.assert_allclose(np.exp(prediction.log_probs), expected, atol=1e-5)


@pytest.mark.parametrize("base", [MCDropout, SVI, SWAG])
def test_methods_compose(digits, base):
    method = tta.TTA(base=Ensemble(members=2, base=base(samples=3)))
    predictor = fit(method, experiment_of("deterministic").recipe, digits)
    logits = jax.jit(lambda x: predictor(x).logits)(digits.test.inputs[:1] / 255)
    assert len(np.unique(logits[:, 0], axis=0)) == 9 * 2 * 3


@pytest.mark.parametrize("wrapper", ["ensemble", "knn", "mahalanobis"])
def test_a_base_that_does_not_suit_the_data_is_refused(wrapper, digits):
    method = experiment_of(wrapper, ["method.base=tta"]).method
    method.check(digits.task)
    with pytest.raises(Unsuitable, match="tta"):
        method.check(dataclasses.replace(digits.task, kind="table"))


def test_views_move_by_the_stated_pixels_and_mirror_only_on_request():
    image = np.zeros((1, 9, 9, 1), np.float32)
    image[0, 4, 2] = 1
    places = {
        mirror: {tuple(x) for x in np.argwhere(tta.views(image, pixels=2, mirror=mirror))[:, 2:4]}
        for mirror in (False, True)
    }
    assert {(row, column) for row, column in places[False]} >= {
        (row, column) for row in (2, 4, 6) for column in (0, 2, 4)
    }
    assert len(places[False]) == 9
    assert places[True] == places[False] | {(row, 8 - column) for row, column in places[False]}
