"""Predictors compile for an H100, and fit a card of 8 GB."""

import functools
import itertools

import jax
import numpy as np
import pytest

from shiftbench.core import devices
from shiftbench.datasets.dataset import Dataset, Split, Task
from shiftbench.methods.inference import evaluator, features
from shiftbench.methods.training import loop
from shiftbench.runner.experiment import from_config
from shiftbench.settings.compose import compose
from shiftbench.settings.options import options_of

from h100 import ROOM

pytestmark = pytest.mark.cuda

HELD = 2 * 4 * evaluator.MAX_DEVICE_VALUES
"""The bytes of two groups of batches."""


@functools.cache
def data_for(network, side=32):
    labels, classes = np.arange(128) % 10, tuple("0123456789")
    if network == "lstm":
        split = Split(np.ones((128, 200), np.int32), labels)
        return Dataset(Task((200,), classes, (), (), False, "text", (20_000,)), split, split, split)
    split = Split(np.zeros((128, side, side, 3), np.uint8), labels)
    task = Task((side, side, 3), classes, (0.5,) * 3, (0.25,) * 3, mirrorable=True)
    return Dataset(task, split, split, split)


def method_and_recipes(method, network):
    experiment = from_config(compose([f"method={method}", f"network={network}"], multirun=False)[0])
    return experiment.method, experiment.method.recipes(experiment.recipe)


def untrained(recipes, data):
    outline = loop.abstract_trained(recipes[0], data)
    network, collected = jax.tree.map(
        lambda x: jax.device_put(np.full(x.shape, 0.01 if x.ndim else 1, x.dtype)),
        (outline.network, outline.collected),
    )
    return [loop.Trained(recipe, network, collected, 0.0) for recipe in recipes]


def assert_predicts(h100, name, network, side=32):
    (method, recipes), data = method_and_recipes(name, network), data_for(network, side)
    predictor = method.predictor(untrained(recipes, data), data)
    shape = (devices.batch_size(50_000, 50_000, data.task.shape), *data.task.shape)
    rows, _ = evaluator.rows_and_passes(predictor, shape)
    weights, structure = evaluator.flatten(predictor)
    batch = jax.ShapeDtypeStruct(shape, np.float32)
    program = h100.compile(evaluator.pooled, structure, rows, weights, batch, triton=False)
    assert program.memory + HELD < ROOM
    assert not program.grouped_convolutions


@pytest.mark.parametrize("method", options_of("method"))
def test_every_method(h100, method):
    assert_predicts(h100, method, "lenet")


@pytest.mark.parametrize("network", options_of("network"))
def test_every_network(h100, network):
    assert_predicts(h100, "ensemble", network)
    assert_predicts(h100, "mc_dropout", network)


@pytest.mark.parametrize("method", ["batch_ensemble", "svi"])
def test_other_layers_in_true_convolutions(h100, method):
    assert_predicts(h100, method, "convnet")


@pytest.mark.parametrize(
    ("method", "network", "side"),
    [
        *itertools.product(["ensemble", "mc_dropout"], ["lenet", "resnet20"], [224, 512]),
        ("svi", "lenet", 224),
        ("svi", "lenet", 512),
        ("batch_ensemble", "resnet20", 224),
        ("tta", "resnet20", 512),
        ("mc_dropout", "wide_resnet", 512),
        ("deterministic", "mlp", 512),
    ],
)
def test_large_images(h100, method, network, side):
    assert_predicts(h100, method, network, side)


@pytest.mark.parametrize("side", [32, 224, 512])
def test_the_pass_that_fits_a_scorer_fits(h100, side):
    data = data_for("resnet20", side)
    network = untrained(method_and_recipes("knn", "resnet20")[1], data)[0].network
    rows = features.batch_size(features._features, network, data.task.shape)
    batch = jax.ShapeDtypeStruct((rows, *data.task.shape), np.float32)
    program = h100.compile(features._compiled, features._features, network, batch, triton=False)
    assert program.memory + HELD < ROOM
