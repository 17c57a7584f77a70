"""What needs no TensorFlow: names, and the published shifts from arrays that are decoded."""

import dataclasses
import json

import numpy as np
import pytest

from shiftbench.core.errors import InputError
from shiftbench.datasets import disk_cache
from shiftbench.datasets.sources import tfds
from shiftbench.datasets.splitting import hold_out
from shiftbench.settings.options import built_in


@pytest.fixture(autouse=True)
def no_worker(monkeypatch):
    monkeypatch.setattr(tfds.tfds_process, "run_worker", lambda *asked: pytest.fail(str(asked)))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("dataset=cifar1O", "Did you mean 'cifar10'"),
        ("dataset=eurosta", "Did you mean 'eurosat'"),
        ("ood=svhn", "Unknown OOD set 'svhn'"),
        ("ood=absent.npz", "absent.npz does not exist"),
        ("shift=cifar10_1", "holds images of cifar10"),
    ],
)
def test_mistakes_are_refused_without_a_download(command, setting, message):
    status, _, errors = command("run", setting)
    assert status == 1
    assert message in errors


def test_names_are_known_without_importing_tfds():
    assert all(map(tfds.is_name, ["kmnist", "svhn_cropped", "emnist/letters", "imagenet2012"]))


def test_a_published_shift_is_mapped_and_follows_held_out_classes(digits):
    def fill(entry):
        (entry / "test").mkdir()
        disk_cache.write(entry / "test", 255 - digits.test.inputs, range(100), 100)
        np.save(entry / "test" / "labels.npy", digits.test.labels)
        (entry / "classes.json").write_text(json.dumps(list("0123456789")))

    disk_cache.create(tfds.DecodeRequest("mnist_corrupted/fog", None, only_test=True).entry(), fill)

    shift = dataclasses.replace(built_in("shift", "mnist_corrupted"), corruptions=("fog",))
    mnist = dataclasses.replace(digits, origin="mnist")
    for data in (mnist, hold_out(mnist, ["3"])):
        (fog,) = shift.test_sets("mnist_corrupted", data, [1])
        assert (fog.name, fog.suite, fog.severity) == ("mnist_corrupted/fog", "mnist_corrupted", 1)
        assert isinstance(fog.split.inputs, np.memmap)
        assert (fog.split.inputs == 255 - data.test.inputs).all()
        assert (fog.split.labels == data.test.labels).all()
    with pytest.raises(InputError, match="suits no other data"):
        shift.test_sets("mnist_corrupted", digits, [1])
