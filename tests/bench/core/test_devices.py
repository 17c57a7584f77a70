"""Training and evaluation on four virtual CPU devices, beside the same work on one.

The number of devices is fixed when JAX starts, so this file needs a process of its own.
"""

import dataclasses
import functools
import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

import shiftbench
from shiftbench import InputError
from shiftbench.api.corruption import generated_shifts
from shiftbench.core import devices as parallel
from shiftbench.datasets.dataset import Split
from shiftbench.methods.inference import evaluator
from shiftbench.methods.inference.features import features_of
from shiftbench.methods.mc_dropout import MCDropout
from shiftbench.methods.networks.layers import Mode
from shiftbench.methods.networks.lenet import LeNet
from shiftbench.methods.networks.mlp import MLP
from shiftbench.methods.networks.resnet import ResNet
from shiftbench.methods.training import driver, loop
from shiftbench.methods.training.batches import feeder
from shiftbench.methods.training.recipe import Recipe
from shiftbench.methods.training.step import Stepper

from helpers import train_settings

pytestmark = pytest.mark.devices


SGD = train_settings(2, batch_size=30, optimizer="sgd", learning_rate=0.05, precision="float32")
"""Four devices cannot split its batch evenly."""


@pytest.fixture(scope="module")
def few(digits):
    """Three steps an epoch."""
    train, test = (Split(x.inputs[:91], x.labels[:91]) for x in (digits.train, digits.test))
    return dataclasses.replace(digits, train=train, test=test)


def members(count, architecture=None, **settings):
    base = Recipe(architecture or MLP((16,)), dataclasses.replace(SGD, **settings))
    (noisy,) = MCDropout().recipes(base)
    return tuple(dataclasses.replace(noisy, member=i) for i in range(count))


initial = jax.jit(Stepper.initial, static_argnums=0)
advance = jax.jit(Stepper.advance, static_argnums=0)


def alone(recipe, data, epochs):
    """The state, the network and each epoch's losses on one device, with nothing of `parallel`."""
    stepper = Stepper(recipe.program(), data.task, len(data.train))
    state, losses = initial(stepper, recipe.keys()), []
    pieces = feeder(data.train, recipe, 1)
    for epoch in range(epochs):
        ((inputs, labels, (batches,)),) = jax.device_get(list(pieces([recipe], epoch)))
        state, steps = advance(stepper, state, inputs, labels, batches)
        losses.append(steps.tolist())
    return state, stepper.network(state.params, state.buffers), losses


def assert_close(ours, theirs):
    for one, other in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-5)


def assert_as_alone(trained, data):
    _, network, losses = alone(trained.recipe, data, trained.recipe.training.epochs)
    assert_close(trained.network, network)
    assert trained.losses == pytest.approx(np.mean(losses, axis=1), abs=1e-5)


@pytest.mark.parametrize(("on_cpu", "sizes"), [(True, [4, 2, 1]), (False, [7])])
def test_members_that_do_not_divide_evenly_train_as_alone(few, monkeypatch, on_cpu, sizes):
    monkeypatch.setattr(parallel, "on_cpu", lambda: on_cpu)
    recipes = members(7, crop=2)
    assert [len(cohort) for cohort in loop.cohorts(recipes, few)] == sizes
    results = driver.train(recipes, few)
    assert tuple(trained.recipe for trained in results) == recipes
    for trained in results:
        assert_as_alone(trained, few)


@pytest.mark.parametrize(("architecture", "mixup"), [(LeNet(), 0.5), (ResNet(depth=8), 0.0)])
def test_a_split_batch_takes_the_step_and_the_statistics_of_the_whole(few, architecture, mixup):
    (trained,) = driver.train(members(1, architecture, epochs=1, batch_size=50, mixup=mixup), few)
    assert_as_alone(trained, few)


def test_members_side_by_side_share_a_split_batch(few, monkeypatch):
    monkeypatch.setattr(parallel, "on_cpu", lambda: False)
    recipes = members(3, ResNet(depth=8), epochs=1, batch_size=54)
    assert loop.cohorts(recipes, few) == [recipes]
    for trained in driver.train(recipes, few):
        assert_as_alone(trained, few)


@pytest.mark.parametrize("count", [4, 2, 1])
def test_each_device_does_a_quarter_of_the_arithmetic(few, count):
    cohort = members(count, MLP((64,)), batch_size=88)
    stepper = Stepper(cohort[0], few.task, len(few.train))
    (piece,) = feeder(few.train, cohort[0], count)(cohort, 0)
    state = loop.start(cohort, few).state
    shared = loop.advance.lower(stepper, parallel.Layout(count, False), state, piece).compile()
    inputs, labels, batches = jax.device_get(piece)
    whole = advance.lower(stepper, initial(stepper, cohort[0].keys()), inputs, labels, batches[0])
    share = shared.cost_analysis()["flops"] / whole.compile().cost_analysis()["flops"] / count
    assert 0.24 < share < 0.3


def test_data_in_pieces_trains_the_same(few, monkeypatch):
    recipes = members(3)
    resident = driver.train(recipes, few)
    monkeypatch.setattr(parallel, "room_for_data", lambda: 1000)
    for whole, fed in zip(resident, driver.train(recipes, few), strict=True):
        assert_close(fed.network, whole.network)


@pytest.mark.parametrize("count", [3, 6])
def test_a_cohort_from_other_hardware_carries_on(few, count):
    cohort = members(count)
    states, _, losses = zip(*(alone(recipe, few, 1) for recipe in cohort), strict=True)
    state = jax.tree.map(lambda *leaves: np.stack(leaves), *states)
    stopped = loop.TrainState(
        cohort, state, np.mean(losses, axis=2).tolist(), [x[0][0] for x in losses]
    )
    for trained in loop.resume([stopped], few):
        assert_as_alone(trained, few)


@pytest.mark.parametrize("on_cpu", [True, False])
def test_a_diverged_member_does_not_harm_its_cohort(few, monkeypatch, on_cpu):
    monkeypatch.setattr(parallel, "on_cpu", lambda: on_cpu)
    sound = loop.start(members(2), few)
    params = jax.tree.map(lambda x: np.stack([x[0] * np.nan, x[1]]), sound.state.params)
    broken = dataclasses.replace(sound, state=sound.state._replace(params=params))
    error, survivor = loop.resume([broken], few)
    assert isinstance(error, InputError)
    assert "member 0 was nan in epoch 1" in str(error)
    assert_as_alone(survivor, few)


@pytest.mark.parametrize("name", ["rotation", "gaussian_noise", "fog", "glass_blur"])
def test_each_device_shifts_its_own_rows_to_the_same_pixels(few, name):
    (test_set,) = generated_shifts()[name].test_sets(name, few, [3])
    spread = test_set.batch(80, 12, parallel.by_rows)
    assert [len(shard.data) for shard in spread.addressable_shards] == [3] * 4
    assert_close(spread, test_set.batch(80, 12))


@pytest.mark.parametrize("room", [2**30, 1])
def test_examples_that_do_not_divide_evenly_are_predicted_as_on_one_device(few, monkeypatch, room):
    monkeypatch.setattr(parallel, "room_for_activations", lambda weights: room)
    (trained,) = driver.train(members(1), few)
    predictor = MCDropout().predictor([trained], few)
    (test_set,) = generated_shifts()["gaussian_noise"].test_sets("noise", few, [2])
    ready = evaluator.compile_predictor(predictor, (18, *few.task.shape))
    ((prediction, _),) = evaluator.predict([ready], test_set, 18)
    assert_close(prediction, jax.jit(lambda x: predictor(x).pool())(test_set.batch(0, 91)))
    features = trained.network.features(few.train.inputs / np.float32(255), Mode())
    assert_close(features_of(trained.network, few.train), features)


IMAGES = "method=ensemble,mc_dropout,swag,batch_ensemble,laplace,tta", "severities=[2]", "ood=none"


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        (IMAGES, 18),
        (("dataset=diabetes", "method=ensemble", "method.members=3", "severities=[2]"), 2),
        (("dataset=breast_cancer", "method=knn", "severities=[2]"), 2),
    ],
)
def test_a_run_gives_the_table_of_one_device(tmp_path, settings, rows):
    """Both sides train for themselves, briefly enough that their rounding stays small."""
    short = "network=mlp", "network.widths=[16]", "train.epochs=1", "train.optimizer=sgd"
    command = [sys.executable, "-m", "shiftbench", "run", "-m", *settings, *short]
    run = functools.partial(subprocess.run, check=True, stderr=subprocess.PIPE, text=True)
    tables = []
    for devices, name in ((1, "cpu"), (3, "3 × cpu")):
        folder, variables = tmp_path / str(devices), {"JAX_NUM_CPU_DEVICES": str(devices)}
        done = run([*command, f"results_dir={folder}"], env=os.environ | variables)
        assert f"Device: {name}" in done.stderr
        table = shiftbench.load_results(folder).set_index(["run", "shift", "examples"])
        tables.append(table.filter(["nll", "brier", "rmse", "mutual_information"]))
    assert len(tables[0]) == rows
    pd.testing.assert_frame_equal(*tables, rtol=1e-3, atol=1e-4)
