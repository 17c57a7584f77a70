"""Runs `tfds_worker` in a subprocess, and raises its failures here."""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from shiftbench.core.errors import InputError, NeedsTensorFlow


class Unreachable(InputError):
    """A data set's host did not deliver it."""


EXIT_STATUSES: dict[type[Exception], int] = {NeedsTensorFlow: 3, Unreachable: 4}
"""How the worker tells the errors that callers treat apart."""


def timeout() -> float:
    """The seconds of silence after which a download is given up."""
    given = os.environ.get("SHIFTBENCH_DOWNLOAD_TIMEOUT") or "60"
    try:
        seconds = float(given)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86_400:
        raise InputError(
            f"SHIFTBENCH_DOWNLOAD_TIMEOUT must be seconds, above 0 and up to 86400; got {given!r}."
        )
    return seconds


def run_worker(requests: list[dict[str, Any]]) -> None:
    """Decode the requests, or raise with the worker's notes on the cause and the remedy."""
    quiet = {"CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
    with tempfile.TemporaryDirectory() as folder:
        # -P: a folder of the user's in the working directory must not shadow a package.
        command = [sys.executable, "-P", "-m", "shiftbench.datasets.sources.tfds_worker", folder]
        status = subprocess.call([*command, json.dumps(requests)], env=os.environ | quiet, stdout=2)
        if status:
            files = Path(folder, "cause"), Path(folder, "advice")
            notes = [file.read_text("utf-8") for file in files if file.exists()]
            kind = next((x for x in EXIT_STATUSES if EXIT_STATUSES[x] == status), InputError)
            raise kind("\n".join(notes) or f"TFDS ended with status {status}.")
