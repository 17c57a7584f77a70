"""Run folders: the results themselves. docs/results.md describes the format.

A request never edits a file. It adds one that holds its rows, and removes those that this makes
redundant, so processes can share a folder and folders can be merged by copying.
"""

import dataclasses
import datetime
import functools
import itertools
import platform
import re
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shiftbench import __version__
from shiftbench.core import atomic
from shiftbench.store import migration
from shiftbench.store.syntax import versions

Row = dict[str, Any]
"""The metrics of one test set. `test_set` is that set's key."""

PLACE = {"test_set", "shift", "severity"}
FAMILY = ["dataset", "network", "method", "calibrator"]
SETS = ("shift", "severity", "amount")


@dataclasses.dataclass(frozen=True)
class Labels:
    """What a run is called in tables. `variant` lists the settings that are not the defaults."""

    dataset: str
    network: str
    method: str
    calibrator: str
    variant: str
    seed: int


@dataclasses.dataclass(frozen=True)
class Run:
    """`settings` are flat, leave out the seed and the test sets, and include the data's hash.

    `code` has a hash for each part of the code that made the run. `command` repeats it, given a
    seed; it is empty for a run that was made of Python objects.
    """

    id: str
    labels: Labels
    settings: dict[str, Any]
    code: dict[str, str]
    provenance: dict[str, Any]
    command: str = ""


@dataclasses.dataclass(frozen=True)
class Request:
    """Rows as they were asked for at `time`, in nanoseconds since 1970, and by which `command`.

    `weights` is a hash of those that predicted them.
    """

    file: Path
    time: int
    rows: list[Row]
    weights: str = ""
    command: str = ""

    def __post_init__(self) -> None:
        if not (isinstance(self.time, int) and all(dict.keys(row) >= PLACE for row in self.rows)):
            raise TypeError("a row does not say which test set it is of")


def variant_label(settings: Mapping[str, Any]) -> str:
    """Such as `members=3 epochs=10`. Absolute paths show as their last part, numerals bare."""
    words = []
    for name, value in settings.items():
        shown = Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
        words.append(f"{name.removeprefix('method.').removeprefix('train.')}={shown}")
    return re.sub(r"'(\d+)'", r"\1", " ".join(words))


def provenance() -> dict[str, str]:
    return {
        "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "machine": platform.machine(),
        "python": platform.python_version(),
        "shiftbench": __version__,
        **versions(),
    }


def run_id(method: str, key: str) -> str:
    """Safe as a folder's name whatever the method is called."""
    return f"{re.sub(r'[^A-Za-z0-9_]+', '_', method)[:40]}-{key[:12]}"


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    def run(self) -> Run:
        stored = atomic.read_json(
            self.path / "run.json", lambda labels, **rest: Run(labels=Labels(**labels), **rest)
        )
        return migration.upgraded(stored)

    def requests(self) -> list[Request]:
        """Those since the weights last changed, oldest first."""
        files = sorted(self.path.glob("rows-*.json"))
        try:
            every = [atomic.read_json(file, functools.partial(Request, file)) for file in files]
        except FileNotFoundError as error:  # Unless it is a dead link, it has just been replaced.
            if Path(error.filename).is_symlink():
                raise
            return self.requests()
        latest = itertools.takewhile(lambda x: x.weights == every[-1].weights, reversed(every))
        return list(latest)[::-1]

    def rows(self) -> dict[str, Row]:
        return {row["test_set"]: row for request in self.requests() for row in request.rows}

    def examples(self, test_set: str) -> dict[str, np.ndarray]:
        return atomic.read_arrays(self.examples_file(test_set))[0]

    def examples_file(self, test_set: str) -> Path:
        return self.path / "examples" / f"{test_set}.npz"

    def put_examples(self, test_set: str, arrays: Mapping[str, np.ndarray]) -> None:
        atomic.write_arrays(self.examples_file(test_set), arrays, {})

    def record(self, run: Run, rows: Sequence[Row], weights: str = "") -> None:
        """Make `rows` the ones requested last. Only now does a run appear in tables."""
        if not (self.path / "run.json").exists():
            atomic.write_json(self.path / "run.json", dataclasses.asdict(run))
        earlier = self.requests()
        now = max([time.time_ns(), *(request.time + 1 for request in earlier)])
        file = self.path / f"rows-{now}-{uuid.uuid4().hex[:6]}.json"
        request = {"time": now, "rows": rows, "weights": weights, "command": run.command}
        atomic.write_json(file, request)
        written = {row["test_set"] for row in rows}
        for other in earlier:
            if other.weights == weights and all(row["test_set"] in written for row in other.rows):
                atomic.remove(other.file)


def run_folder(results: Path, run: str) -> RunFolder:
    return RunFolder(results / "runs" / run)
