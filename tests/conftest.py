"""Shared fixtures. Tests write only to temporary folders and never need the network."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from shiftbench.cli.main import main
from shiftbench.datasets.dataset import Dataset, Split, Task
from shiftbench.datasets.sources.embedded import MnistSmall

os.environ["JAX_PLATFORMS"] = "cpu"
if "PYTEST_XDIST_WORKER" not in os.environ:
    COMPILED = tempfile.TemporaryDirectory()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = COMPILED.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def data_folders(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("data")
    monkeypatch.setenv("SHIFTBENCH_DATA_CACHE", str(folder / "decoded"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(folder / "tfds"))


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def digits():
    """A few hundred real digits."""
    full = MnistSmall().load()
    train, validation, test = (
        Split(split.inputs[:count], split.labels[:count])
        for split, count in ((full.train, 640), (full.validation, 100), (full.test, 100))
    )
    task = Task.of(train, classes=full.task.classes, mirrorable=False)
    return Dataset(task, train, validation, test)


@pytest.fixture(scope="module")
def h100():
    """Compiles for a GPU that need not be there, in tests marked `cuda`."""
    from h100 import compiler

    with compiler() as compiling:
        yield compiling


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command line in an empty folder; gives its status, output and error output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
