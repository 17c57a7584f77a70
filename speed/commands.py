"""Whole commands from the shell, start-up included."""

import os
import subprocess
import sys
import tempfile
import time

from harness import Line, side_by_side


def measure(peers: str, rounds: int) -> list[Line]:
    return side_by_side(default_job, {}, rounds=min(rounds, 3)) + side_by_side(
        every_method, {}, rounds=1
    )


def every_method() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        return {"run -m method=all, nothing cached": timed(folder, "run", "-m", "method=all")}


def default_job() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        return {
            "run method=ensemble, nothing cached": timed(folder, "run", "method=ensemble"),
            "run method=ensemble, repeated": timed(folder, "run", "method=ensemble"),
            "compare": timed(folder, "compare"),
        }


def timed(folder: str, *arguments: str) -> float:
    """Seconds for a shiftbench command in `folder`, which also holds its compilation cache."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/compiled"}
    command = [sys.executable, "-m", "shiftbench", *arguments]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start
