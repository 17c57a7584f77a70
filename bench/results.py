"""The results table: a view of the run folders, with a row for each run and test set."""

import collections
import dataclasses
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from shiftbench import atomic, store
from shiftbench.metrics.summary import HEADLINE
from shiftbench.store import Labels, Request, Run

LABELS = tuple(field.name for field in dataclasses.fields(Labels))
FIRST = ("run", *LABELS, "shift", "severity", "amount", "examples", *HEADLINE)
COSTS = ("parameters", "passes", "train_seconds", "predict_seconds")
LAST = ("val_nll", *COSTS, "unit", "suite", "device", "inputs", "test_set")


def load_results(results_dir: str | Path = "results") -> pd.DataFrame:
    """Every row under `results_dir`; a metric that does not apply is NaN.

    Of runs with the same settings and different code, the one requested last counts.
    """
    runs = _current_runs(store.run_folders(Path(results_dir)))
    variants = _variants([run for run, _ in runs])
    rows = []
    for run, requests in runs:
        labels = {"run": run.id, **vars(run.labels), "variant": variants[run.id]}
        latest = {
            (row["shift"], row["severity"], row["amount"]): row
            for request in requests
            for row in request.rows
        }
        rows += [labels | row for row in latest.values()]
    table = pd.DataFrame(rows)
    others = sorted(set(table.columns) - {*FIRST, *LAST, "measured"})
    table = table.reindex(columns=[*FIRST, *others, *LAST]).astype(
        {"amount": float, "inputs": object}
    )
    return in_set_order(table).sort_values(list(LABELS), kind="stable", ignore_index=True)


def write_results(results_dir: Path) -> pd.DataFrame:
    """Rebuild results.csv, and return its table."""
    table = load_results(results_dir)
    atomic.write_text(results_dir / "results.csv", spreadsheet_safe(table).to_csv(index=False))
    return table


def spreadsheet_safe(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    words = table.select_dtypes(exclude="number")
    return table.assign(**dict(words.replace(r"^([=+\-@\t\r])", r"'\1", regex=True).items()))


def in_set_order(table: pd.DataFrame) -> pd.DataFrame:
    """Clean data first, then each shift by severity, then the OOD sets."""
    shift = table["shift"].astype(str)
    kind = (shift != "clean").astype(int) + shift.str.startswith("ood/")
    ordered = table.assign(kind=kind).sort_values(["kind", "shift", "severity", "amount"])
    return ordered.drop(columns="kind")


def _current_runs(folders: Iterable[store.RunFolder]) -> list[tuple[Run, list[Request]]]:
    runs = [(folder.run(), folder.requests()) for folder in folders]
    runs.sort(key=lambda pair: pair[1][-1].time)
    latest = {
        (*_family(run), run.labels.seed, _text(run.settings)): (run, requests)
        for run, requests in runs
    }
    return list(latest.values())


def _variants(runs: Sequence[Run]) -> dict[str, str]:
    """Labels that are equal, within a method, exactly where the settings, data and code are.

    A run's own label lists its changes from the defaults. That is ambiguous once the defaults, the
    data or the code have changed between seeds, and then what differs is added.
    """
    label_of: dict[tuple[str, ...], str] = {}
    rivals: dict[tuple[str, ...], dict[str, dict[str, Any]]] = collections.defaultdict(dict)
    for run in runs:
        label = label_of.setdefault((*_family(run), _text(run.settings)), run.labels.variant)
        rivals[(*_family(run), label)][run.id] = run.settings | {"code": run.code}
    variants = {}
    for (*_, label), group in rivals.items():
        names = sorted({name for settings in group.values() for name in settings})
        differing = [x for x in names if len({_text(each.get(x)) for each in group.values()}) > 1]
        for run_id, settings in group.items():
            added = variant_label({name: settings.get(name) for name in differing})
            variants[run_id] = f"{label} {added}".strip()
    return variants


def variant_label(settings: dict[str, Any]) -> str:
    """Such as `members=3 epochs=10`."""
    return " ".join(
        f"{name.removeprefix('method.').removeprefix('train.')}={value}"
        for name, value in settings.items()
    )


def _family(run: Run) -> tuple[str, ...]:
    return run.labels.dataset, run.labels.network, run.labels.method, run.labels.calibrator


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
