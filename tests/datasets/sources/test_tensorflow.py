"""The real prepare-and-read path of TFDS, offline: `make test-tfds`. `make test` leaves it out."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from shiftbench.core.errors import InputError
from shiftbench.datasets import disk_cache
from shiftbench.datasets.sources import tfds
from shiftbench.datasets.sources.ood import load_ood
from shiftbench.settings.auto import settle
from shiftbench.settings.compose import compose
from shiftbench.settings.options import built_in

pytestmark = [pytest.mark.tensorflow, pytest.mark.usefixtures("mirror")]

DEBIAN = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
PACKED_AT = {"train": 1504176606, "t10k": 1504176627}


def original(part, kind, offset):
    (file,) = DEBIAN.glob(f"{part}-{kind}-*.gz")
    return np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=offset)


def test_fashion_mnist_from_files_put_in_by_hand(monkeypatch):
    manual = tfds.data_dir() / "downloads" / "manual" / "fashion_mnist"
    manual.mkdir(parents=True)
    files = list(DEBIAN.glob("*.gz"))
    assert len(files) == 4
    for file in files:
        # Debian strips the name and time from the gzip header, and TFDS's checksums cover them.
        packed = PACKED_AT[file.name.partition("-")[0]].to_bytes(4, "little")
        header = b"\x1f\x8b\x08\x08" + packed + b"\x00\x03" + file.stem.encode() + b"\x00"
        (manual / file.name).write_bytes(header + file.read_bytes()[10:])

    source = tfds.Tfds("fashion_mnist", validation=10_000)
    data = source.load()
    assert (len(data.train), data.task.classes[9]) == (50_000, "Ankle boot")
    for part, splits in (("train", (data.train, data.validation)), ("t10k", (data.test,))):
        pixels = np.concatenate([split.inputs for split in splits]).ravel()
        assert (pixels == original(part, "images", 16)).all()
        assert (np.concatenate([x.labels for x in splits]) == original(part, "labels", 8)).all()
    (ood,) = load_ood(["fashion_mnist"], (28, 28, 1)).values()
    assert (ood.inputs == data.test.inputs).all()

    monkeypatch.delattr(tfds.tfds_process, "run_worker")
    assert source.load().train.fingerprint == data.train.fingerprint
    assert "tensorflow" not in sys.modules


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_a_prepared_folder_is_used_as_it_is(file_format):
    program = f"""
import numpy as np, tensorflow_datasets as tfds
class Shades(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    def _info(self):
        image = tfds.features.Image(shape=(None, None, 3))
        features = dict(photo=image, shade=tfds.features.ClassLabel(names=["dark", "light"]))
        features = tfds.features.FeaturesDict(features)
        keys = "photo", "shade"
        return tfds.core.DatasetInfo(builder=self, features=features, supervised_keys=keys)
    def _split_generators(self, manager):
        return dict(train=self._generate_examples())
    def _generate_examples(self):
        for i in range(40):
            yield i, dict(photo=np.full((9 + i, 20, 3), i % 2 * 200, np.uint8), shade=i % 2)
offline = tfds.download.DownloadConfig(try_download_gcs=False)
Shades(file_format="{file_format}").download_and_prepare(download_config=offline)
"""
    file = tfds.data_dir().with_name("shades.py")
    file.write_text(program)
    subprocess.run([sys.executable, file], check=True)
    ((job, data),) = settle(compose(["dataset=shades", "dataset.size=8"], multirun=False))
    assert (job.chose["dataset"], job.chose["network"]) == ("shades", "mlp")
    assert (data.task.classes, len(data.test)) == (("dark", "light"), 8)
    assert (200 * data.train.labels == data.train.inputs.T).all()


@pytest.mark.parametrize("name", ["mnist", "kmnist"])
@pytest.mark.parametrize("kind", ["images", "labels", "neither"])
def test_a_set_that_was_prepared_from_fashion_mnists_files_is_refused(name, kind):
    images, labels = original("t10k", "images", 16), original("t10k", "labels", 8)
    prepared = tfds.data_dir() / name / "3.0.1" / "features.json"
    prepared.parent.mkdir(parents=True)
    prepared.touch()

    def fill(entry):
        (entry / "test").mkdir()
        pixels = images if kind == "images" else 255 - images
        disk_cache.write(entry / "test", pixels.reshape(-1, 28, 28, 1), range(10_000), 10_000)
        np.save(entry / "test" / "labels.npy", labels if kind == "labels" else 9 - labels)
        (entry / "classes.json").write_text(json.dumps(list("0123456789")))

    disk_cache.create(tfds.DecodeRequest(name, None, only_test=True).entry(), fill)
    if (name, kind) == ("kmnist", "neither"):
        assert len(load_ood([name], (28, 28, 1))[name]) == 10_000
        return
    with pytest.raises(InputError, match=f"{tfds.data_dir() / name} holds the .* Delete that"):
        load_ood([name], (28, 28, 1), optional=True)
    assert prepared.exists()


@pytest.mark.parametrize("name", ["cifar10_corrupted", "mnist_corrupted", "cifar10_1"])
def test_the_published_shifts_ask_for_configs_that_tfds_has(name):
    shift = built_in("shift", name)
    kinds, severities = shift.corruptions or [""], range(1, shift.severities + 1)
    asked = {shift.config(kind, x).partition("/")[2] for kind in kinds for x in severities}
    program = f"import tensorflow_datasets as t; print(*t.builder_cls('{name}').builder_configs)"
    known = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert asked == set(known.split()) - {"identity", "v4"}
