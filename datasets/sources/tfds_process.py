"""Runs `tfds_worker` in a subprocess, and kills it when a download stalls."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from shiftbench.core.errors import InputError, NeedsTensorFlow

SECONDS_TO_FIRST_BYTE = 8
SECONDS_BETWEEN_BYTES = 18


def run_worker(requests: list[dict[str, Any]], downloads: Path) -> None:
    """Decode the requests, or raise with the worker's notes on the cause and the remedy."""
    quiet = {"CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
    with tempfile.TemporaryDirectory() as folder:
        cause, advice = Path(folder, "cause"), Path(folder, "advice")
        # -P: a folder of the user's in the working directory must not shadow a package.
        command = [sys.executable, "-P", "-m", "shiftbench.datasets.sources.tfds_worker", folder]
        abandoned = set(_in_flight(downloads))
        with subprocess.Popen(
            [*command, json.dumps(requests)], env=os.environ | quiet, stdout=2
        ) as worker:
            try:
                if silence := _watch(worker, downloads, abandoned):
                    cause.write_text(f"The download failed: nothing arrived for {silence} s.")
            finally:
                worker.kill()
        if worker.returncode:
            notes = [file.read_text("utf-8") for file in (cause, advice) if file.exists()]
            kind = NeedsTensorFlow if worker.returncode == NeedsTensorFlow.status else InputError
            raise kind("\n".join(notes) or f"TFDS ended with status {worker.returncode}.")


def _watch(worker: subprocess.Popen[bytes], downloads: Path, abandoned: set[Path]) -> int:
    """Wait for the worker, or return the seconds for which its downloads have stood still.

    TFDS itself retries a refused connection for minutes, and waits on a silent one for ever.
    """
    seen: dict[Path, int] = {}
    since = time.monotonic()
    while worker.poll() is None:
        time.sleep(0.2)
        sizes = {x: size for x, size in _in_flight(downloads).items() if x not in abandoned}
        patience = SECONDS_BETWEEN_BYTES if any(sizes.values()) else SECONDS_TO_FIRST_BYTE
        if not sizes or sizes != seen:
            seen, since = sizes, time.monotonic()
        elif time.monotonic() - since > patience:
            return patience
    return 0


def _in_flight(downloads: Path) -> dict[Path, int]:
    """The bytes so far in each of the temporary folders that TFDS downloads into."""
    sizes = {}
    with contextlib.suppress(FileNotFoundError):
        for folder in (*downloads.glob("*.tmp.*"), *downloads.glob("*/*.tmp.*")):
            if folder.is_dir() and folder.parent.name != "extracted":
                sizes[folder] = sum(file.stat().st_size for file in folder.iterdir())
    return sizes
