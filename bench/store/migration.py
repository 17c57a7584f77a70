"""Run folders of format 1, which named code by its module path and had one hash for all of it."""

import dataclasses
import json
import shlex
from typing import TYPE_CHECKING, Any

from shiftbench.store.hashes import digest
from shiftbench.store.keys import describe

if TYPE_CHECKING:
    from shiftbench.store.runs import Run

FORMAT_1 = "format 1"
"""What stands for shiftbench's own code in such a run."""

RENAMED = {
    ("train._target_", "Training"): "TrainSettings",
    ("method._target_", "Foreign"): "ExternalModel",
}

DATA_TAGS = {
    "Dataset": "shiftbench.datasets.dataset.Dataset",
    "Task": "shiftbench.datasets.dataset.Task",
    "Resplits": "shiftbench.datasets.dataset.Resplits",
    "Extrapolation": "shiftbench.datasets.extrapolation.Extrapolation",
}
"""Text that format 1 hashed with the data. It stays as it is, wherever these classes move."""


def data_hash(data: Any) -> str:
    """The `data` of a run's settings, which is the same in every format."""

    def tagged(node: dict[str, Any]) -> dict[str, Any]:
        return node | {"_target_": DATA_TAGS[node["_target_"]]} if "_target_" in node else node

    return digest(json.loads(json.dumps(describe(data)), object_hook=tagged))[:8]


def upgraded(run: "Run") -> "Run":
    """`run` as it would be stored today."""
    if not isinstance(run.code, str):
        return run
    settings = {
        name: value.rpartition(".")[2] if name.endswith("._target_") else value
        for name, value in run.settings.items()
    }
    settings |= {name: now for (name, was), now in RENAMED.items() if settings.get(name) == was}
    if settings.get("train.precision") == "auto":
        on_cpu = run.provenance["device"].endswith("cpu")
        settings["train.precision"] = "float32" if on_cpu else "bfloat16"
    own = digest([run.labels.method, settings])
    code = {"shiftbench": FORMAT_1, own: run.code} if run.code else {}
    return dataclasses.replace(run, settings=settings, code=code, command=_command(run))


def same_settings(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Format 1 had `module.f`, `folder/file` and `HASH` for today's `f`, `file#…` and `#HASH`."""

    def same(before: Any, now: Any) -> bool:
        if not (isinstance(before, str) and isinstance(now, str)):
            return before == now
        name, _, content = now.partition("#")
        if not name and content:
            return before.startswith(content)
        return before in (now, name) or before.endswith((f".{name}", f"/{name}"))

    return old.keys() == new.keys() and all(same(old[name], new[name]) for name in old)


def _command(run: "Run") -> str:
    """As far as the labels tell; empty unless they are those of built-in options."""
    settings, labels = run.settings, run.labels
    targets = [str(value) for name, value in settings.items() if name.endswith("._target_")]
    is_options = (labels.network + labels.method + labels.calibrator).islower()
    if not (is_options and "train.epochs" in settings and all("shiftbench." in x for x in targets)):
        return ""
    words = [f"dataset={labels.dataset}"]
    if "dataset.path" in settings:
        words = ["dataset=file" if "dataset.target" in settings else "dataset=splits"]
        given = {name: settings.get(name) for name in ("dataset.path", "dataset.target")}
        words += [f"{name}={json.dumps(value)}" for name, value in given.items() if value]
    words += [f"{name}={getattr(labels, name)}" for name in ("network", "method", "calibrator")]
    for change in labels.variant.replace(", ", ",").split():
        name = change.partition("=")[0]
        sections = [
            x for x in ("method.", "train.") if {x + name, f"{x}{name}._target_"} & settings.keys()
        ]
        words.append("".join(sections[:1]) + change)
    return shlex.join(["shiftbench", "run", "-m", *words])
