"""Every shift compiles for an H100, and fits a card of 8 GB whatever batch size is asked for."""

import dataclasses

import jax
import numpy as np
import pytest

from shiftbench.api import corruption
from shiftbench.core import devices
from shiftbench.datasets import testsets
from shiftbench.datasets.shifts.tabular import Perturbation
from shiftbench.methods.inference import evaluator
from shiftbench.settings.options import built_in, options_of

from h100 import ROOM

pytestmark = pytest.mark.cuda

IMAGE_SHIFTS = corruption.generated_shifts()
OTHER_SHIFTS = {
    name: shift
    for name in options_of("shift")
    if isinstance(shift := built_in("shift", name), Perturbation)
}


def memory_of(h100, transform, count, shape):
    """With the batches held meanwhile: the last group, this one, and what this one is made of."""
    rows = jax.ShapeDtypeStruct((count, *shape), np.float32), np.zeros(count, np.int32)
    arguments = transform, devices.by_rows, (np.uint32(0), np.float32(1)), rows
    program = h100.compile(testsets._shifted, *arguments, triton=False)
    return program.memory + 3 * 4 * max(evaluator.MAX_DEVICE_VALUES, rows[0].size)


@pytest.mark.parametrize("side", [32, 224, 512])
@pytest.mark.parametrize("name", IMAGE_SHIFTS)
def test_every_shift_of_images_fits(h100, name, side):
    shape = (side, side, 3)
    count = devices.batch_size(50_000, 50_000, shape)
    assert memory_of(h100, IMAGE_SHIFTS[name].transform, count, shape) < ROOM


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("shot_noise", (2048, 2048, 3)),
        ("elastic_transform", (2048, 2048, 3)),
        ("elastic_transform", (224, 224, 1)),
        ("fog", (16, 520, 1)),
    ],
)
def test_corrupt_fits_with_the_hungriest_shifts_and_shapes(h100, name, shape):
    count = corruption.batch_size(50_000, shape)
    assert memory_of(h100, IMAGE_SHIFTS[name].transform, count, shape) < ROOM


@pytest.mark.parametrize("name", OTHER_SHIFTS)
def test_every_shift_of_tables_and_text_fits(h100, digits, name):
    shift = OTHER_SHIFTS[name]
    tasks = [
        dataclasses.replace(digits.task, shape=(400,), kind=kind, categories=(20,))
        for kind in ("table", "text")
    ]
    data = dataclasses.replace(digits, task=next(filter(shift.suits, tasks)))
    (test_set,) = shift.test_sets(name, data, [1])
    count = devices.batch_size(10**6, 10**6, data.task.shape)
    assert memory_of(h100, test_set.transform, count, data.task.shape) < ROOM
