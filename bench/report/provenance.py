"""The settings and versions behind a table of results."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from shiftbench.comparison.grid import CONTENDER, contender_name
from shiftbench.store.runs import run_folder


@dataclasses.dataclass(frozen=True)
class Provenance:
    """The settings that all runs on a data set share, each contender's own, and the versions."""

    shared: dict[str, str]
    own: list[tuple[str, dict[str, str]]]
    versions: dict[str, str]


def read(rows: pd.DataFrame, results_dir: Path) -> Provenance:
    runs = rows.drop_duplicates("run")
    stored = {run: run_folder(results_dir, run).run() for run in runs.run}
    contenders = list(runs.drop_duplicates(CONTENDER).itertuples())
    settings = [_texts(stored[x.run].settings) for x in contenders]
    shared = {k: v for k, v in settings[0].items() if all(x.get(k) == v for x in settings)}
    own = [
        (contender_name(labels), {k: v for k, v in each.items() if k not in shared})
        for labels, each in zip(contenders, settings, strict=True)
    ]
    return Provenance(shared, own, _versions([run.provenance for run in stored.values()]))


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in values.items()
    }


def _versions(records: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """List each field's distinct values; `created` becomes a range of times."""
    table = pd.DataFrame(map(_texts, records))
    found = {name: sorted(values.dropna().unique()) for name, values in table.items()}
    times = found.pop("created", [])
    versions = {name: ", ".join(values) for name, values in found.items()}
    return versions | ({"created": " to ".join(sorted({times[0], times[-1]}))} if times else {})
