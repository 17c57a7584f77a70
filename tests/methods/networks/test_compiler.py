"""Programs on which XLA can hang, each in a process that can be ended: `make test-devices`."""

import subprocess
import sys

import numpy as np
import pytest

import shiftbench

pytestmark = pytest.mark.slow


def test_random_layers_deep_in_a_resnet_compile(tmp_path, random):
    images = random.integers(256, size=(200, 32, 32, 3), dtype=np.uint8)
    np.savez(tmp_path / "noise.npz", x_train=images, y_train=np.arange(200) % 10)
    data = "dataset=file", "dataset.path=noise.npz", "shift=none"
    model = "method=svi", "method.samples=2", "network=resnet20", "network.depth=8"
    command = sys.executable, "-m", "shiftbench", "run", *data, *model, "train.epochs=1"
    subprocess.run(command, cwd=tmp_path, check=True, timeout=600)
    assert shiftbench.load_results(tmp_path / "results").mutual_information.item() > 0
