"""The training steps compile for an H100."""

import dataclasses
import functools

import numpy as np
import pytest

from shiftbench.datasets.dataset import Dataset, Split, Task
from shiftbench.methods.training import batches, loop
from shiftbench.methods.training.step import Stepper
from shiftbench.runner.experiment import from_config
from shiftbench.settings.compose import compose
from shiftbench.settings.options import options_of

pytestmark = pytest.mark.cuda


def compile_step(h100, data, settings, members):
    """The step of the first cohort of so many members."""
    experiment = from_config(compose(settings, multirun=False)[0])
    return step_of(h100, data, experiment.method.recipes(experiment.recipe)[0].program(), members)


@functools.cache
def step_of(h100, data, recipe, members):
    cohort = loop.cohorts([dataclasses.replace(recipe, member=i) for i in range(members)], data)[0]
    stepper = Stepper(recipe, data.task, len(data.train))
    state = loop.abstract_state(cohort, data).state
    (piece,) = batches.feeder(data.train, recipe, len(cohort))(cohort, 0)
    return h100.compile(loop.advance, stepper, loop.layout_of(stepper, cohort), state, piece)


@pytest.mark.parametrize("method", options_of("method"))
def test_every_method(h100, digits, method):
    step = compile_step(h100, digits, [f"method={method}", "network=lenet"], members=5)
    assert "bf16" in step.text
    assert not step.grouped_convolutions


@pytest.mark.parametrize("network", options_of("network"))
def test_every_network(h100, digits, network):
    if network == "lstm":
        text = Split(np.ones((64, 200), np.int32), np.arange(64) % 10)
        task = dataclasses.replace(digits.task, shape=(200,), kind="text", categories=(20_000,))
        digits = Dataset(task, text, text, text)
    step = compile_step(h100, digits, [f"network={network}"], members=5)
    assert "bf16" in step.text
    assert not step.grouped_convolutions


@pytest.mark.parametrize(
    "settings",
    [
        ["method=svi", "network=convnet"],
        ["method=sngp", "network=convnet"],
        ["method=batch_ensemble", "network=convnet"],
        ["method=mc_dropout", "network=resnet20", "network.depth=8", "train.adversarial=0.01"],
    ],
)
def test_members_side_by_side_make_no_grouped_convolution(h100, digits, settings):
    step = compile_step(h100, digits, settings, members=5)
    assert step.convolutions
    assert not step.grouped_convolutions


def test_five_resnets_take_about_the_kernels_of_one(h100, digits, random):
    images = Split(random.integers(0, 256, (256, 32, 32, 3), np.uint8), np.arange(256) % 10)
    task = Task.of(images, classes=digits.task.classes, mirrorable=True)
    data = Dataset(task, images, images, images)
    one, five = (compile_step(h100, data, ["network=resnet20"], members) for members in (1, 5))
    assert five.memory > 4 * one.memory  # A loop over the members would have few kernels too.
    assert five.convolutions == one.convolutions
    assert five.kernels < 1.5 * one.kernels
    assert not five.grouped_convolutions
