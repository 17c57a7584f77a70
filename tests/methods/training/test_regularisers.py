"""Label smoothing, mixup and the adversarial term, against a linear model worked in NumPy."""

import jax
import numpy as np
import pytest
from scipy import special, stats

from shiftbench.methods.networks.mlp import MLP
from shiftbench.methods.objective import Batch
from shiftbench.methods.training import augmentation
from shiftbench.methods.training.recipe import Recipe
from shiftbench.methods.training.step import Stepper
from shiftbench.runner.experiment import from_config
from shiftbench.settings.compose import compose

from helpers import train_settings


def one_step(digits, **settings):
    """A linear model's kernel, and the loss and kernel's gradient of its first step."""
    training = train_settings(epochs=1, optimizer="sgd", **settings)
    recipe = Recipe(MLP(()), training)
    stepper = Stepper(recipe, digits.task, 16)
    before = jax.jit(stepper.initial)(recipe.keys())
    after, losses = jax.jit(stepper.advance)(
        before, digits.train.inputs, digits.train.labels, np.arange(16)[None]
    )
    # After one step, the momentum is the gradient.
    _, kernel = jax.tree.leaves(before.params)
    _, gradient = jax.tree.leaves(after.optimizer[0])
    return np.float64(kernel), losses[0], gradient


def by_hand(task, kernel, inputs, targets):
    """The cross-entropy, and its gradients by the kernel and by the inputs."""
    rows = (inputs - task.mean[0]) / task.std[0]
    log_probs = special.log_softmax(rows @ kernel, axis=1)
    error = (np.exp(log_probs) - targets) / len(rows)
    return -(targets * log_probs).sum(axis=1).mean(), rows.T @ error, error @ kernel.T


@pytest.fixture
def batch(digits):
    return digits.train.inputs[:16].reshape(16, -1) / 255, np.eye(10)[digits.train.labels[:16]]


def test_label_smoothing_spreads_its_share_over_all_classes(digits, batch):
    kernel, loss, gradient = one_step(digits, label_smoothing=0.2)
    expected = by_hand(digits.task, kernel, batch[0], 0.8 * batch[1] + 0.02)
    assert loss == pytest.approx(expected[0], rel=1e-5)
    np.testing.assert_allclose(gradient, expected[1], atol=1e-5)


def test_the_adversarial_term_averages_in_the_gradient_at_a_signed_step(digits, batch):
    kernel, _, gradient = one_step(digits, adversarial=0.05)
    _, clean, by_inputs = by_hand(digits.task, kernel, *batch)
    _, moved, _ = by_hand(digits.task, kernel, batch[0] + 0.05 * np.sign(by_inputs), batch[1])
    np.testing.assert_allclose(gradient, (clean + moved) / 2, atol=1e-4)


def test_a_mixup_step_blends_inputs_and_targets_by_one_weight(digits, batch):
    kernel, _, gradient = one_step(digits, mixup=20.0)
    weights = np.linspace(0, 1, 1001)
    blends = ([w * x + (1 - w) * np.roll(x, 1, axis=0) for x in batch] for w in weights)
    misses = [np.abs(by_hand(digits.task, kernel, *blend)[1] - gradient).max() for blend in blends]
    assert min(misses) < 2e-3
    assert 0.2 < weights[np.argmin(misses)] < 0.8


@pytest.mark.parametrize("alpha", [0.4, 2.0])
def test_mixup_weights_follow_the_beta_distribution(alpha):
    pair = Batch(np.eye(2), np.eye(2))
    keys = jax.random.split(jax.random.key(0), 2_000)
    mixed = jax.jit(jax.vmap(lambda key: augmentation.mixup(key, pair, alpha)))(keys)
    assert stats.kstest(mixed.targets[:, 0, 0], stats.beta(alpha, alpha).cdf).pvalue > 0.01


@pytest.mark.parametrize(("name", "value"), [("label_smoothing", 0.1), ("mixup", 0.2)])
def test_a_preset_turns_its_regulariser_on(name, value):
    experiment = from_config(compose([f"method={name}"], multirun=False)[0])
    assert getattr(experiment.recipe.training, name) == value
