"""The training steps compile for an H100."""

import dataclasses

import pytest

from shiftbench.methods.training import batches, loop
from shiftbench.methods.training.step import Stepper
from shiftbench.runner.experiment import from_config
from shiftbench.settings.compose import compose

pytestmark = pytest.mark.cuda


def compile_step(h100, data, settings, members):
    """The step of the first cohort of so many members."""
    experiment = from_config(compose(settings, multirun=False)[0])
    recipe = experiment.method.recipes(experiment.recipe)[0]
    cohort = loop.cohorts([dataclasses.replace(recipe, member=i) for i in range(members)], data)[0]
    stepper = Stepper(recipe.program(), data.task, len(data.train))
    state = loop.abstract_state(cohort, data).state
    (piece,) = batches.feeder(data.train, recipe, len(cohort))(cohort, 0)
    return h100.compile(loop.advance, stepper, loop.layout_of(stepper, cohort), state, piece)


def test_members_of_a_resnet_make_no_grouped_convolution(h100, digits):
    step = compile_step(h100, digits, ["network=resnet20", "network.depth=8"], members=5)
    assert step.convolutions
    assert not step.grouped_convolutions
