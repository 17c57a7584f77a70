"""The accelerators' programs lower for four TPUs or GPUs. Nothing is compiled here, or run."""

import dataclasses
import functools

import jax
import numpy as np
import pytest

from shiftbench.api.corruption import generated_shifts
from shiftbench.core import devices
from shiftbench.datasets.dataset import Dataset, Split
from shiftbench.methods.inference import evaluator
from shiftbench.methods.training import batches, loop
from shiftbench.methods.training.step import Stepper
from shiftbench.runner.experiment import from_config
from shiftbench.settings.compose import compose
from shiftbench.settings.options import options_of

from helpers import as_accelerator

pytestmark = pytest.mark.devices


SMALL = {
    "mlp": ["network.widths=[16]"],
    "resnet20": ["network.depth=8"],
    "wide_resnet": ["network.depth=10", "network.width=1"],
}


@pytest.fixture(autouse=True, scope="module")
def accelerator():
    with as_accelerator():
        yield


def lowered(function, *arguments):
    exported = jax.export.export(function, platforms=("tpu", "cuda"))(*arguments)
    assert exported.nr_devices == 4
    return exported.mlir_module()


def step_and_predictor(data, method, network, members):
    """Both as text. The predictor is made of untrained networks of ones."""
    settings = [f"method={method}", f"network={network}", *SMALL.get(network, [])]
    experiment = from_config(compose(settings, multirun=False)[0])
    recipes = experiment.method.recipes(experiment.recipe)
    cohort = tuple(dataclasses.replace(recipes[0], member=i) for i in range(members))
    stepper = Stepper(cohort[0], data.task, len(data.train))
    state = loop.abstract_state(cohort, data).state
    (piece,) = batches.feeder(data.train, cohort[0], members)(cohort, 0)
    step = lowered(loop.advance, stepper, loop.layout_of(stepper, cohort), state, piece)

    outline = loop.abstract_trained(recipes[0], data)
    network, collected = jax.tree.map(
        lambda x: jax.device_put(np.ones(x.shape, x.dtype)), (outline.network, outline.collected)
    )
    trained = [loop.Trained(recipe, network, collected, 0.0) for recipe in recipes]
    weights, structure = evaluator.flatten(experiment.method.predictor(trained, data))
    batch = devices.scattered((16, *data.task.shape))
    # `export` would take the classes in `structure` for arrays.
    pooled = jax.jit(functools.partial(evaluator.pooled, structure, 2))
    return step, lowered(pooled, weights, batch)


@pytest.mark.parametrize("method", options_of("method"))
def test_every_method(digits, method):
    step, predictor = step_and_predictor(digits, method, "mlp", members=6)
    assert "bf16" in step
    assert "bf16" not in predictor
    assert "HIGHEST" in predictor


@pytest.mark.parametrize("network", options_of("network"))
def test_every_network(digits, network):
    if network == "lstm":
        text = Split(np.ones((8, 5), np.int32), np.arange(8))
        task = dataclasses.replace(digits.task, shape=(5,), kind="text", categories=(20,))
        digits = Dataset(task, text, text, text)
    step, _ = step_and_predictor(digits, "ensemble", network, members=2)
    assert "bf16" in step
    if "resnet" in network:
        assert "stride = [2, 2]" in step


@pytest.mark.parametrize("name", generated_shifts())
def test_every_shift_of_images(digits, name):
    coloured = Split(np.zeros((8, 32, 32, 3), np.uint8), np.arange(8))
    data = dataclasses.replace(digits, test=coloured)
    (test_set,) = generated_shifts()[name].test_sets(name, data, [1])
    lowered(jax.jit(functools.partial(test_set.batch, 0, 8, devices.by_rows)))
