"""The cores and GPUs that each of this machine's workers may use."""

import dataclasses
import importlib.util
import os
import pkgutil
import shutil
import subprocess
from collections.abc import Sequence
from typing import TypeVar

from shiftbench.core.cores import allowed_cores

Item = TypeVar("Item")

USUAL_WORKERS = 8
"""The most that start on a CPU unasked, since each takes about a gigabyte."""


@dataclasses.dataclass(frozen=True)
class Slot:
    """The cores and GPUs of one worker; empty where it keeps what it is given, as under Slurm."""

    cores: tuple[int, ...] = ()
    gpus: tuple[str, ...] = ()

    def environment(self) -> dict[str, str]:
        threads = {"OMP_NUM_THREADS": str(len(self.cores))} if self.cores else {}
        gpus = {"CUDA_VISIBLE_DEVICES": ",".join(self.gpus)} if self.gpus else {}
        return {**threads, **os.environ, **gpus}

    def enter(self) -> None:
        """Confine this thread and the processes that it starts. XLA sizes its pools by this."""
        if self.cores and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, self.cores)

    def workers(self, asked: int | None) -> int:
        """The number of workers for `n_jobs`: -1 is one for each core, None one for each GPU."""
        if asked is not None:
            return asked if asked > 0 else max(1, len(self.cores) + 1 + asked)
        if has_tpu_support():
            return 1  # One process holds all the chips.
        return len(self.gpus) or min(len(self.cores), USUAL_WORKERS)

    def split(self, workers: int) -> list["Slot"]:
        return list(map(Slot, _parts(self.cores, workers), _parts(self.gpus, workers)))


def this_machine() -> Slot:
    """What this process may use, found without opening a GPU."""
    return Slot(allowed_cores(), _gpus() if has_gpu_support() else ())


def has_gpu_support() -> bool:
    plugins = (x.name for x in pkgutil.iter_modules() if x.name.startswith("jax_cuda"))
    return _may_use("cuda", "gpu") and any(plugins)


def has_tpu_support() -> bool:
    return _may_use("tpu") and importlib.util.find_spec("libtpu") is not None


def _may_use(*platforms: str) -> bool:
    allowed = os.environ.get("JAX_PLATFORMS")
    return not allowed or any(platform in allowed for platform in platforms)


def _gpus() -> tuple[str, ...]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return tuple(visible.replace(",", " ").split())
    if not shutil.which("nvidia-smi"):
        return ()
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    return tuple(listed.stdout.split()) if listed.returncode == 0 else ()


def _parts(items: Sequence[Item], count: int) -> list[tuple[Item, ...]]:
    """Split `items` into `count` consecutive parts, which share items if there are too few."""
    starts = [part * len(items) // count for part in range(count + 1)]
    return [tuple(items[starts[x] : max(starts[x + 1], starts[x] + 1)]) for x in range(count)]
