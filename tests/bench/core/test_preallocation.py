"""JAX reads how to take a GPU's memory once, when its backends start."""

import os
import subprocess
import sys

import pytest

NAME = "XLA_PYTHON_CLIENT_PREALLOCATE"
SCRIPT = f"""
import importlib, os, pkgutil
import numpy as np
from jax.extend.backend import register_backend_factory

def backend():
    print("started with", os.environ.get("{NAME}"))
    raise RuntimeError("This backend only looks on.")

register_backend_factory("onlooker", backend)

import shiftbench
for package in ("core", "datasets.shifts", "methods"):
    path = importlib.import_module(f"shiftbench.{{package}}").__path__
    for module in pkgutil.walk_packages(path, f"shiftbench.{{package}}."):
        importlib.import_module(module.name)
shiftbench.run
shiftbench.corrupt(np.zeros((8, 8), np.uint8), "contrast", 1)
print("left", os.environ.get("{NAME}"))
"""


@pytest.mark.parametrize(("chosen", "used"), [(None, "false"), ("true", "true")])
def test_corrupt_turns_preallocation_off_unless_the_user_chose(chosen, used, tmp_path):
    environment = {k: v for k, v in os.environ.items() if k not in (NAME, "JAX_PLATFORMS")}
    output = subprocess.check_output(
        [sys.executable, "-c", SCRIPT],
        env=environment | ({NAME: chosen} if chosen else {}),
        cwd=tmp_path,
        text=True,
    )
    assert output.splitlines() == [f"started with {used}", f"left {chosen}"]
