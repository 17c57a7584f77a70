"""What training does on an accelerator, run on a CPU that poses as one."""

import dataclasses
import re

import jax
import numpy as np
import pytest
from flax import nnx

from shiftbench import InputError
from shiftbench.datasets.dataset import Split
from shiftbench.methods.networks.convnet import ConvNet
from shiftbench.methods.networks.layers import Apply, Chain, as_rows
from shiftbench.methods.networks.lenet import LeNet
from shiftbench.methods.networks.resnet import ResNet, WideResNet
from shiftbench.methods.training import loop
from shiftbench.methods.training.batches import feeder
from shiftbench.methods.training.recipe import Recipe
from shiftbench.methods.training.step import Stepper

from helpers import as_accelerator, train_settings

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True, scope="module")
def accelerator():
    with as_accelerator():
        yield


@pytest.fixture(scope="module")
def few(digits):
    train = Split(digits.train.inputs[:32, ::3, ::3], digits.train.labels[:32])
    task = dataclasses.replace(digits.task, shape=train.inputs.shape[1:])
    return dataclasses.replace(digits, task=task, train=train)


@dataclasses.dataclass(frozen=True)
class Plain:
    """No shortcut or normalisation could carry a NaN past its convolutions."""

    def body(self, task, layers, rngs):
        return Chain(
            layers.conv(1, 4, 3, rngs),
            Apply(jax.nn.relu),
            layers.conv(4, 4, 3, rngs, stride=2),
            Apply(as_rows),
        )


class FlaxConv(nnx.Conv):
    def __call__(self, x, mode):
        return super().__call__(x)


@dataclasses.dataclass(frozen=True)
class Foreign:
    def body(self, task, layers, rngs):
        return Chain(FlaxConv(1, 4, (3, 3), rngs=rngs), Apply(as_rows))


def members(count, architecture, **changes):
    sgd = {"batch_size": 16, "optimizer": "sgd", "learning_rate": 0.01, "precision": "float32"}
    training = train_settings(2, **sgd | changes)
    return tuple(Recipe(architecture, training, member=i) for i in range(count))


@pytest.mark.parametrize(
    ("architecture", "sizes"),
    [
        (LeNet(), [7]),
        (ResNet(depth=8), [5, 2]),
        (ConvNet(), [5, 2]),
        (ResNet(depth=8, width=2), [2, 2, 2, 1]),
        (WideResNet(depth=10), [1] * 7),
        (Foreign(), [1] * 7),
    ],
)
def test_only_narrow_networks_train_side_by_side(digits, architecture, sizes):
    assert [len(cohort) for cohort in loop.cohorts(members(7, architecture), digits)] == sizes


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_float32_asks_for_the_highest_precision_in_every_product(few, count, precision):
    cohort = members(count, Plain(), precision=precision)
    stepper = Stepper(cohort[0], few.task, len(few.train))
    (piece,) = feeder(few.train, cohort[0], count)(cohort, 0)
    state = loop.abstract_state(cohort, few).state
    text = loop.advance.lower(stepper, loop.layout_of(stepper, cohort), state, piece).as_text()
    products = re.findall(r"stablehlo\.(?:convolution|dot_general).*", text)
    assert len(products) >= 8
    assert {"HIGHEST" in product for product in products} == {precision == "float32"}


@pytest.mark.parametrize(
    ("architecture", "sign"),
    [
        (Plain(), "member 1 was nan in epoch 1"),
        (ResNet(depth=8), "diverged: .*member 1"),
    ],
)
def test_members_train_as_alone_beside_one_that_has_diverged(few, architecture, sign):
    cohort = members(3, architecture)
    stepper = Stepper(cohort[0], few.task, len(few.train))
    assert loop.layout_of(stepper, cohort).batched
    started = loop.start(cohort, few)
    state = jax.tree.map(np.array, started.state)
    first_layer = jax.tree.leaves(state.params["body"]["layers"][0])
    next(x for x in first_layer if x.ndim == 5)[1, 0, 0, 0, 0] = np.nan

    first, error, last = loop.resume([dataclasses.replace(started, state=state)], few)
    assert isinstance(error, InputError)
    assert re.search(sign, str(error))
    for index, trained in ((0, first), (2, last)):
        own = jax.tree.map(lambda x, index=index: x[index : index + 1], state)
        (alone,) = loop.resume([loop.TrainState((cohort[index],), own, [()])], few)
        assert trained.losses == pytest.approx(alone.losses, abs=1e-5)
        for ours, theirs in zip(
            *(jax.tree.leaves(x.network) for x in (trained, alone)), strict=True
        ):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)
