import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from shiftbench import InputError
from shiftbench.core import devices
from shiftbench.datasets.dataset import Task
from shiftbench.datasets.testsets import TestSet
from shiftbench.methods.inference import evaluator
from shiftbench.methods.method import SinglePass
from shiftbench.methods.networks.layers import BatchNorm, Mode
from shiftbench.methods.networks.mlp import MLP
from shiftbench.methods.networks.resnet import ResNet
from shiftbench.methods.training import augmentation
from shiftbench.methods.training.driver import train
from shiftbench.methods.training.recipe import Recipe
from shiftbench.methods.training.step import abstract_network
from shiftbench.runner.experiment import from_config
from shiftbench.settings.compose import compose

from helpers import train_settings


def task_of(shape):
    return Task(shape, tuple("0123456789"), (0.5,) * shape[-1], (0.25,) * shape[-1], True)


def recipe_of(network):
    return from_config(compose([f"network={network}"], multirun=False)[0]).recipe


@pytest.mark.parametrize(
    ("network", "shape", "weights"),
    [
        ("lenet", (28, 28, 1), 44_426),
        ("convnet", (28, 28, 1), 1_199_882),
        ("mlp", (28, 28, 1), 199_210),
        ("resnet20", (32, 32, 3), 272_474),
        ("wide_resnet", (32, 32, 3), 36_479_194),
    ],
)
def test_networks_have_their_published_sizes(network, shape, weights):
    params = nnx.state(abstract_network(recipe_of(network), task_of(shape)), nnx.Param)
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == weights


def test_a_network_that_does_not_suit_the_images_says_so():
    with pytest.raises(InputError, match="at least 16×16"):
        abstract_network(recipe_of("lenet"), task_of((8, 8, 1)))


def test_batch_norm_equals_flax_and_only_training_moves_it(random):
    x = jnp.asarray(random.normal(2, 3, size=(8, 5, 5, 4)), jnp.float32)
    ours, theirs = BatchNorm(4), nnx.BatchNorm(4, momentum=0.9, rngs=nnx.Rngs(0))
    for training in (True, False, False, True, False):
        got = ours(x, Mode(jax.random.key(0), training=training))
        np.testing.assert_allclose(got, theirs(x, use_running_average=not training), atol=1e-5)


def test_crops_reach_every_offset_and_flips_are_mirror_images():
    images = np.zeros((400, 7, 7, 1), np.uint8)
    images[:, 3, 2] = 255
    moved = np.argwhere(augmentation.crop(jax.random.key(0), images, 1))[:, 1:3]
    assert {tuple(x) for x in moved} == {(i, j) for i in (2, 3, 4) for j in (1, 2, 3)}
    columns = np.argwhere(augmentation.flip(jax.random.key(0), images))[:, 2]
    assert set(columns) == {2, 4}
    assert columns.mean() == pytest.approx(3, abs=0.15)


def test_digits_are_never_flipped_and_data_in_pieces_trains_the_same(digits, monkeypatch, tmp_path):
    def weights(data, **settings):
        recipes = [Recipe(MLP((16,)), train_settings(2, **settings), member=i) for i in range(2)]
        return np.concatenate(
            [x.ravel() for each in train(recipes, data) for x in jax.tree.leaves(each.network)]
        )

    resident = weights(digits)
    np.testing.assert_array_equal(weights(digits, flip=True), resident)
    np.save(tmp_path / "x.npy", digits.train.inputs)
    mapped = dataclasses.replace(digits.train, inputs=np.load(tmp_path / "x.npy", mmap_mode="r"))
    monkeypatch.setattr(devices, "room_for_data", lambda: mapped.inputs.nbytes - 1)
    np.testing.assert_allclose(
        weights(dataclasses.replace(digits, train=mapped)), resident, atol=1e-6
    )


def test_a_resnet_learns_in_bfloat16_and_predicts_the_same_in_parts(digits, monkeypatch):
    training = train_settings(4, batch_size=32, learning_rate=0.01, crop=1, precision="bfloat16")
    (trained,) = train([Recipe(ResNet(depth=8), training)], digits)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(trained.network)} == {"float32"}

    def log_probs():
        compiled = evaluator.compile_predictor(SinglePass(trained.network), (50, 28, 28, 1))
        return evaluator.predict([compiled], TestSet("clean", digits.test), 50)[0][0].log_probs

    whole = log_probs()
    assert (whole.argmax(axis=1) == digits.test.labels).mean() > 0.6
    monkeypatch.setattr(devices, "room_for_activations", lambda weights: 2**18)
    np.testing.assert_allclose(log_probs(), whole, atol=1e-5)
