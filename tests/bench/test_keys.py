"""Changed code or data is never answered from the cache."""

import dataclasses
import importlib
import os
import subprocess
import sys
import types

import numpy as np
import pytest
import yaml

import shiftbench
from shiftbench import evaluator
from shiftbench.keys import begin_request, key
from shiftbench.methods import training
from shiftbench.methods.networks.lenet import LeNet
from shiftbench.sources import code_behind

METHOD = """
import dataclasses
import numpy as np
from flax import struct
from shiftbench.datasets.dataset import Dataset, Split, Task
from shiftbench.methods.method import Method
from shiftbench.methods.prediction import Samples
from constants import SCALE

@dataclasses.dataclass(frozen=True)
class Scaled(Method):
    def predictor(self, trained, data):
        return Scale(super().predictor(trained, data))

class Scale(struct.PyTreeNode):
    inner: object
    def __call__(self, images):
        return Samples(SCALE * self.inner(images).logits)

@dataclasses.dataclass(frozen=True)
class Stored:
    def load(self):
        split = Split(**np.load("data.npz"))
        return Dataset(Task.of(split, classes=tuple("0123456789"), mirrorable=False), *[split] * 3)
"""


def test_a_users_own_code_and_data_file_are_part_of_the_key(tmp_path, digits):
    for group, target in (("method", "Scaled"), ("dataset", "Stored")):
        (tmp_path / group).mkdir()
        (tmp_path / group / "own.yaml").write_text(f"_target_: own.{target}\n")
    (tmp_path / "own.py").write_text(METHOD)

    def run(scale, rows):
        (tmp_path / "constants.py").write_text(f"SCALE = {scale}\n")
        np.savez(
            tmp_path / "data", inputs=digits.test.inputs[:rows], labels=digits.test.labels[:rows]
        )
        command = ["run", "--config-dir", ".", "method=own", "dataset=own", "train.epochs=1"]
        done = subprocess.run(
            [sys.executable, "-B", "-m", "shiftbench", *command],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return shiftbench.load_results(tmp_path / "results"), done.stderr

    first, _ = run(scale=1, rows=100)
    second, log = run(scale=2, rows=100)
    assert "Training" not in log
    assert len(second) == 1
    assert second.confidence[0] > first.confidence[0]

    back, log = run(scale=1, rows=100)
    assert "Evaluating" not in log
    assert back.equals(first)
    assert len(list((tmp_path / "results" / "runs").iterdir())) == 2

    both, log = run(scale=1, rows=99)
    assert "Training" in log
    assert sorted(both.examples) == [99, 100]
    assert both.variant.nunique() == 2


def test_networks_and_predictions_do_not_depend_on_the_code_that_judges_them():
    for module in (training, evaluator):
        (behind,) = code_behind([module.__name__])
        assert "shiftbench.methods.conv_pool" in behind
        assert not [name for name in behind if "metrics" in name or "calibration" in name]


def test_a_file_edited_under_a_running_python_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    file = tmp_path / "edited.py"
    file.write_text("def f(): return 1\n")
    os.utime(file, (0, 0))
    module = importlib.import_module("edited")
    original = key(module.f)
    file.write_text("def f(): return 22\n")
    stale, old_spec = key(module.f), module.__spec__
    assert len({original, stale, key(importlib.reload(module).f)}) == 3
    assert old_spec is not module.__spec__


@pytest.mark.parametrize("opaque", [lambda x: x, object()])
def test_what_cannot_be_described_is_never_cached(opaque):
    first = key(opaque)
    assert key(opaque) == first
    begin_request()
    assert key(opaque) != first


def test_a_network_typed_into_a_notebook_runs_and_is_trained_each_time(command, monkeypatch):
    notebook = types.ModuleType("notebook")
    notebook.Mine = type("Mine", (LeNet,), {"__module__": "notebook"})
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    for _ in range(2):
        status, _, log = command(
            "run", "network._target_=notebook.Mine", "train.epochs=1", "shift=[]"
        )
        assert status == 0
        assert "Training" in log
    assert shiftbench.load_results().run.nunique() == 1


def test_a_library_counts_by_its_version_even_under_another_name():
    assert code_behind(["shiftbench.catalog"])[0]["yaml"] == yaml.__version__


def test_one_pixel_or_label_changes_the_key(digits):
    for field in ("inputs", "labels"):
        changed = getattr(digits.train, field).copy()
        changed.flat[-1] += 1
        assert key(dataclasses.replace(digits.train, **{field: changed})) != key(digits.train)
