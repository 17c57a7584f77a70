"""How many inputs are shifted and predicted at a time."""

import jax
import numpy as np
import pytest
from flax import nnx

from shiftbench.core import devices
from shiftbench.datasets.dataset import Split
from shiftbench.methods.inference.features import over_split
from shiftbench.methods.mc_dropout import DropoutLayers
from shiftbench.methods.method import RandomPasses
from shiftbench.methods.networks.mlp import MLP
from shiftbench.methods.networks.network import Network


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(devices, "on_cpu", lambda: False)


@pytest.mark.parametrize(
    ("wanted", "shape", "size"),
    [
        (None, (32, 32, 3), 2_000),
        (None, (224, 224, 3), 256),
        (None, (512, 512, 3), 64),
        (None, (16, 512, 1), 64),
        (None, (8192, 8192, 3), 1),
        (100, (224, 224, 3), 100),
        (5_000, (224, 224, 3), 256),
        (5_000, (40,), 5_000),
    ],
)
def test_an_accelerator_takes_no_more_than_fits(accelerator, wanted, shape, size):
    assert devices.batch_size(wanted, 10_000, shape) == size


def test_a_cpu_takes_what_is_asked_for():
    assert devices.batch_size(5_000, 10_000, (224, 224, 3)) == 5_000


def test_a_pass_over_a_split_makes_room_for_its_activations(accelerator, monkeypatch, random):
    inputs, weights = (random.random(shape, np.float32) for shape in ((40, 3), (3, 64)))
    monkeypatch.setattr(devices, "room_for_activations", lambda weights: 16 * 64 * 4)
    parts = list(over_split(lambda weights, rows: rows @ weights, weights, Split(inputs)))
    assert [len(part) for part in parts] == [16, 16, 8]
    np.testing.assert_allclose(np.concatenate(parts), inputs @ weights, rtol=1e-5)


def test_random_passes_in_groups_give_the_same_samples(accelerator, monkeypatch, digits):
    network = Network(MLP(widths=(16,)), digits.task, DropoutLayers(0.5), nnx.Rngs(0))
    passes = RandomPasses(network, jax.random.split(jax.random.key(0), 5))
    inputs = digits.test.inputs[:3] / np.float32(255)

    def traced():
        return jax.jit(lambda: passes(inputs).logits).trace()

    whole = traced()
    monkeypatch.setattr(devices, "room_for_activations", lambda weights: 8_000)
    grouped = traced()
    assert "scan" in str(grouped.jaxpr)
    assert "scan" not in str(whole.jaxpr)
    np.testing.assert_allclose(grouped.lower().compile()(), whole.lower().compile()(), atol=1e-5)
