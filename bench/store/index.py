"""Every stored row in one table. A copy in the cache saves reading thousands of files again."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow

from shiftbench.core import atomic
from shiftbench.core.errors import InputError
from shiftbench.store.paths import Paths
from shiftbench.store.runs import Row, RunFolder, run_folder


def stored_rows(
    results_dir: Path, *, remember: bool = False, unreadable: list[str] | None = None
) -> pd.DataFrame:
    """Read every run's rows, with its labels, `data`, `code`, `settings` and request `time`.

    Only folders whose `stamp` differs from that in the cached copy are read; `remember` updates
    the copy. An unreadable folder raises, or adds a message to `unreadable` where that is given.
    """
    stamps = _stamps(results_dir / "runs")
    copy = Paths(results_dir).rows
    try:
        known = pd.read_parquet(pyarrow.BufferReader(atomic.read_arrays(copy)[0]["parquet"]))
    except (OSError, InputError, KeyError, pyarrow.ArrowException):
        known = pd.DataFrame({"stamp": []})
    kept = known[known.stamp.isin(stamps.values())]
    unchanged = set(kept.stamp.unique())
    fresh = []
    for run, stamp in stamps.items():
        try:
            if stamp not in unchanged:
                fresh += _rows(run_folder(results_dir, run), stamp)
        except (InputError, OSError) as error:
            if unreadable is None:
                raise
            unreadable.append(str(error))
    parts = [part for part in (kept, pd.DataFrame(fresh)) if len(part)]
    table = pd.concat(parts, ignore_index=True).infer_objects() if parts else pd.DataFrame()
    if remember and fresh:
        # Parquet's own checksums leave out its footer, which names the columns.
        content = np.frombuffer(table.to_parquet(index=False), np.uint8)
        atomic.write_arrays(copy, {"parquet": content}, {})
    return table


def _stamps(runs: Path) -> dict[str, str]:
    """For each folder that holds rows, the names, sizes and times of its JSON files."""
    stamps = {}
    for folder in os.scandir(runs) if runs.is_dir() else ():
        records = (
            [x for x in os.scandir(folder) if x.name.endswith(".json")] if folder.is_dir() else []
        )
        if any(record.name.startswith("rows-") for record in records):
            stamps[folder.name] = f"{folder.name} {sorted(map(_state, records))}"
    return stamps


def _state(record: os.DirEntry[str]) -> tuple[str, int, int]:
    try:
        return record.name, record.stat().st_size, record.stat().st_mtime_ns
    except FileNotFoundError:  # Another process has just replaced it.
        return record.name, 0, 0


def _rows(folder: RunFolder, stamp: str) -> list[Row]:
    run, requests = folder.run(), folder.requests()
    # The data's hash stands for the settings that loaded it, whose paths differ between machines.
    settings = {name: x for name, x in run.settings.items() if not name.startswith("dataset.")}
    about = vars(run.labels) | {
        "run": folder.path.name,
        "settings": json.dumps(settings, sort_keys=True),
        "data": settings.get("data", ""),
        "code": json.dumps(run.code, sort_keys=True),
        "stamp": stamp,
    }
    return [
        {"inputs": None}
        | {name: value for name, value in row.items() if name != "columns"}
        | {"measured": _measured(row)}
        | ({"metric_info": json.dumps(row["metric_info"])} if "metric_info" in row else {})
        | about
        | {"time": request.time, "command": request.command or run.command}
        for request in requests
        for row in request.rows
    ]


def _measured(row: Row) -> str:
    """The hash and the columns of each optional metric in the row, as JSON."""
    return json.dumps({x: [row["measured"][x], own] for x, own in row.get("columns", {}).items()})
