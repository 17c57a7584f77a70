"""Small stand-ins in the published formats, downloaded from loopback by TFDS's own builders."""

import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest
from mirror import archives

from shiftbench.core.errors import InputError
from shiftbench.datasets.sources import tfds
from shiftbench.datasets.sources.tfds_process import Unreachable
from shiftbench.settings.options import built_in

pytestmark = pytest.mark.tensorflow

SHORT = "train.epochs=1", "train.batch_size=32", "dataset.validation=20", "network=mlp"


@pytest.fixture
def noise(random):
    def split(count, shape=(32, 32, 3)):
        labels = random.permutation(count) % 10
        return random.integers(0, 256, (count, *shape), np.uint8), labels

    return split


def same(split, images, labels):
    return np.array_equal(split.inputs, images) and np.array_equal(split.labels, labels)


def ood_rows():
    shifts = pd.read_csv("results/results.csv")["shift"]
    return {x for x in shifts if x.startswith("ood/")}


def test_mnist_and_mnist_c_with_an_ood_set_out_of_reach(mirror, command, digits, noise):
    train, test = ((x.inputs, x.labels) for x in (digits.train, digits.test))
    archives.idx(mirror.root, "mnist", train, test)
    archives.idx(mirror.root, "fashion_mnist", noise(20, (28, 28, 1)), noise(20, (28, 28, 1)))
    archives.mnist_corrupted(mirror.root, "fog", test, (255 - test[0], test[1]))
    fog = "shift=mnist_corrupted", "shift.mnist_corrupted.corruptions=[fog]"

    status, _, errors = command("run", "dataset=mnist", *fog, *SHORT)
    assert status == 0, errors
    assert "without the default OOD set kmnist" in errors
    assert "manual/kmnist" in errors
    assert ood_rows() == {"ood/fashion_mnist"}

    data = tfds.Tfds("mnist", validation=20).load()
    assert same(data.test, *test)
    shift = dataclasses.replace(built_in("shift", "mnist_corrupted"), corruptions=("fog",))
    (shifted,) = shift.test_sets("mnist_corrupted", data, [1])
    assert same(shifted.split, 255 - test[0], test[1])

    status, _, errors = command("run", "dataset=mnist", "ood=[fashion_mnist,kmnist]", *SHORT)
    assert status == 1
    assert "Cannot load kmnist" in errors and "404" in errors


def test_cifar10_with_its_ood_sets_and_published_shifts(mirror, command, noise):
    train, test, new, svhn = noise(100), noise(30), noise(20), noise(20)
    archives.cifar10(mirror.root, train, test)
    archives.cifar100(mirror.root, noise(20), noise(20))
    archives.svhn(mirror.root, noise(20), svhn)
    archives.cifar10_1(mirror.root, new)
    archives.cifar10_corrupted(mirror.root, "fog", [test[0] // x for x in range(1, 6)], test[1])
    shifts = "shift=[cifar10_corrupted,cifar10_1]", "shift.cifar10_corrupted.corruptions=[fog]"

    status, _, errors = command("run", "dataset=cifar10", *shifts, "severities=[1,3]", *SHORT)
    assert status == 0, errors
    assert ood_rows() == {"ood/svhn_cropped", "ood/cifar100"}
    assert not [path for path, _ in mirror.asked if "extra" in path]

    data = tfds.Tfds("cifar10", validation=20).load()
    assert same(data.validation, train[0][-20:], train[1][-20:])
    assert same(data.test, *test)
    shift = dataclasses.replace(built_in("shift", "cifar10_corrupted"), corruptions=("fog",))
    (shifted,) = shift.test_sets("cifar10_corrupted", data, [3])
    assert same(shifted.split, test[0] // 3, test[1])

    mirror.asked.clear()
    (found,) = tfds.test_splits(["cifar10_1/v6"])
    assert label_by_pixels(found.inputs.inputs, found.labels) == label_by_pixels(*new)
    found = tfds.Tfds("svhn_cropped").load().test
    assert label_by_pixels(found.inputs, found.labels) == label_by_pixels(*svhn)
    assert not mirror.asked


def label_by_pixels(images, labels):
    return {image.tobytes(): label for image, label in zip(images, labels, strict=True)}


def test_files_of_one_name_that_are_put_in_by_hand_stay_apart(mirror, noise):
    tests = {name: noise(20, (28, 28, 1)) for name in archives.IDX}
    for name, place in archives.IDX.items():
        archives.idx(mirror.root, name, noise(20, (28, 28, 1)), tests[name])
        shutil.copytree(mirror.root / place, tfds.data_dir() / "downloads" / "manual" / name)
    for name, found in zip(tests, tfds.test_splits(list(tests)), strict=True):
        assert np.array_equal(found.inputs.inputs, tests[name][0]), name
    assert not mirror.asked


def test_a_silent_host_is_given_up_and_the_next_run_continues(mirror, noise, monkeypatch):
    test = noise(30)
    archives.cifar10(mirror.root, noise(50), test)
    monkeypatch.setenv("SHIFTBENCH_DOWNLOAD_TIMEOUT", "1")
    mirror.end, mirror.silent = 2**16, True
    with pytest.raises(Unreachable, match=r"nothing arrived for 1 s(.|\n)*manual/cifar10"):
        tfds.test_splits(["cifar10"])
    mirror.end, mirror.silent = None, False
    assert np.array_equal(tfds.test_splits(["cifar10"])[0].inputs.inputs, test[0])
    assert mirror.asked[-1][1] == 2**16


def test_a_builder_without_a_list_of_files_names_what_it_needs(mirror, noise):
    archives.cifar10(mirror.root, noise(10), noise(10))
    with pytest.raises(InputError, match=r"To get cifar10_n by hand(.|\n)*CIFAR-10_human"):
        tfds.test_splits(["cifar10_n"])
