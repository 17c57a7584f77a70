import dataclasses
import json

import jax
import numpy as np
import pytest

from shiftbench import InputError
from shiftbench.core import devices
from shiftbench.methods.networks.lenet import LeNet
from shiftbench.methods.training import loop
from shiftbench.methods.training.driver import train
from shiftbench.methods.training.recipe import Recipe

from helpers import train_settings


def weights(trained):
    return np.concatenate([np.ravel(x) for x in jax.tree.leaves(trained.network)])


def members(count, **settings):
    return [Recipe(LeNet(), train_settings(**settings), member=i) for i in range(count)]


def test_a_member_does_not_depend_on_its_company_on_a_cpu(digits):
    recipes = members(3, epochs=2)
    together, (alone,) = train(recipes, digits), train(recipes[1:2], digits)
    np.testing.assert_array_equal(weights(together[1]), weights(alone))


def reread(progress, data):
    """As from a file: arrays on the host, in the outline's structure, and the rest as JSON."""
    outline = loop.abstract_state(progress.recipes, data)
    arrays = jax.device_get(jax.tree.leaves(progress.state))
    shapes, structure = jax.tree.flatten(outline.state)
    assert [(x.shape, x.dtype) for x in arrays] == [(x.shape, x.dtype) for x in shapes]
    plain = json.loads(json.dumps([progress.losses, progress.first_losses, progress.seconds]))
    return loop.TrainState(outline.recipes, jax.tree.unflatten(structure, arrays), *plain)


def test_cohorts_resume_from_different_epochs_to_the_same_bits(digits):
    history = [[loop.start(x, digits) for x in loop.cohorts(members(3, epochs=2), digits)]]
    undisturbed = loop.resume(history[0], digits, history.append)
    stopped, epochs = [reread(history[i][i], digits) for i in range(3)], []
    resumed = loop.resume(stopped, digits, lambda now: epochs.append([x.epoch for x in now]))
    assert epochs == [[1, 2, 2], [2, 2, 2]]
    for one, other in zip(undisturbed, resumed, strict=True):
        np.testing.assert_array_equal(weights(one), weights(other))
        assert one.losses == other.losses
        assert one.losses[1] < one.losses[0]


def test_no_two_seeds_or_members_share_randomness():
    base = Recipe(LeNet(), train_settings(1))
    recipes = [dataclasses.replace(base, seed=s, member=m) for s in range(5) for m in range(5)]
    keys = {tuple(key) for x in recipes for key in jax.random.key_data(x.keys()).tolist()}
    assert len(keys) == 3 * len(recipes)


def test_the_accelerators_batched_program_takes_the_same_steps(digits, monkeypatch):
    recipes = members(
        2, epochs=2, batch_size=640, optimizer="sgd", learning_rate=0.05, precision="float32"
    )
    separate = train(recipes, digits)
    monkeypatch.setattr(devices, "on_cpu", lambda: False)
    for one, batched in zip(separate, train(recipes, digits), strict=True):
        np.testing.assert_allclose(weights(batched), weights(one), atol=1e-5)


@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 1e3), ("adam", 1e2), ("adam", 1e30)])
def test_divergence_is_an_error_even_while_the_loss_is_finite(digits, optimizer, rate):
    (result,) = train(members(1, epochs=2, optimizer=optimizer, learning_rate=rate), digits)
    assert isinstance(result, InputError)
    assert "diverged" in str(result)


def test_nan_weights_are_an_error_whatever_the_loss(digits):
    (recipe,) = members(1, epochs=1)
    state = jax.tree.map(np.array, loop.start((recipe,), digits).state)
    jax.tree.leaves(state.params)[0][0, 0] = np.nan
    (result,) = loop.resume([loop.TrainState((recipe,), state, [(2.3,)], [2.3])], digits)
    assert isinstance(result, InputError)
    assert "weights that are NaN" in str(result)
