"""The results table: a view of the run folders, with a row for each run and test set."""

import dataclasses
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from shiftbench.core import atomic, set_kinds
from shiftbench.core.errors import InputError
from shiftbench.datasets.readers import files
from shiftbench.metrics.table import LEADING_COLUMNS, METRICS, MetricInfo, MetricTable
from shiftbench.store import index, outdated
from shiftbench.store.locks import Locks
from shiftbench.store.paths import Paths
from shiftbench.store.runs import FAMILY, SETS, Labels

LABELS = tuple(field.name for field in dataclasses.fields(Labels))
FIRST = ("run", *LABELS, *SETS, "examples", *LEADING_COLUMNS)
COSTS = ("parameters", "passes", "train_seconds", "predict_seconds")
LAST = ("val_nll", *COSTS, "unit", "suite", "device", "inputs", "truth", "test_set")
WORDS = ("run", *FAMILY, "variant", "shift", "unit", "suite", "device", "test_set")
HASHES = ("inputs", "truth")


def load_results(results_dir: str | Path = "results") -> pd.DataFrame:
    """Every row under `results_dir`, or of a results.csv; a metric that does not apply is NaN.

    Of runs with the same settings and different code, the one requested last counts.
    """
    path = Path(results_dir)
    return _arranged(_from_csv(path)) if path.is_file() else table_of(index.stored_rows(path))


def table_of(stored_rows: pd.DataFrame) -> pd.DataFrame:
    """The results table for the rows of `index.stored_rows`."""
    if stored_rows.empty:
        return _arranged(stored_rows)
    if present(stored_rows, ["metric_info"]):  # The newest declaration holds for every row.
        newest = _declarations(stored_rows.sort_values("time"))
        stored_rows = stored_rows.assign(metric_info=json.dumps(newest))
    return _arranged(outdated.current(stored_rows))


def metric_table(results: pd.DataFrame) -> MetricTable:
    """The built-in metrics, followed by those that users' metrics declared in these results."""
    try:
        own = {x: MetricInfo(**entry | {"name": x}) for x, entry in _declarations(results).items()}
    except (ValueError, TypeError) as error:
        raise InputError(f"The column 'metric_info' of the results is damaged: {error}") from error
    return {**METRICS, **own}


def present(results: pd.DataFrame, metrics: Iterable[str]) -> list[str]:
    """Those of `metrics` that have a value in some row."""
    return [name for name in metrics if name in results and results[name].notna().any()]


def check_table(results_dir: Path) -> None:
    """Refuse a folder whose results.csv is the user's own."""
    header = rb"\A.{0,4}" + rb"\W{1,3}".join(name.encode() for name in ("run", *LABELS))
    atomic.check_replaceable(results_dir / "results.csv", header, "Move it, or use another folder.")


def write_results(results_dir: Path) -> pd.DataFrame:
    """Rebuild results.csv, and return its table.

    The lock covers reading as well as writing, so an older table never replaces a newer one.
    """
    with Locks(Paths(results_dir).locks) as locks:
        locks.acquire("table", wait=True)
        check_table(results_dir)
        table = table_of(index.stored_rows(results_dir, remember=True))
        cells = spreadsheet_safe(table)
        with atomic.writing(results_dir / "results.csv") as file:
            file.write(cells.iloc[:0].to_csv(index=False).encode())
            body = pyarrow.Table.from_pandas(cells.mask(cells == ""), preserve_index=False)
            pyarrow.csv.write_csv(body, file, pyarrow.csv.WriteOptions(include_header=False))
    return table


def spreadsheet_safe(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = {
        name: {
            x: f"'{x}" for x in cells.unique() if isinstance(x, str) and re.match(r"[-=+@\t\r]", x)
        }
        for name, cells in table.select_dtypes(exclude="number").items()
    }
    return table.replace({name: swaps for name, swaps in risky.items() if swaps})


def in_set_order(table: pd.DataFrame, *, within: tuple[str, ...] = ()) -> pd.DataFrame:
    """Clean data first, then each shift by severity, then the OOD sets."""
    order = table[[*within, *SETS]].assign(kind=set_kinds.kinds(table["shift"]))
    return table.iloc[order.reset_index(drop=True).sort_values([*within, "kind", *SETS]).index]


def _declarations(rows: pd.DataFrame) -> dict[str, Any]:
    texts = rows.metric_info.dropna().drop_duplicates(keep="last") if "metric_info" in rows else ()
    return {name: entry for text in texts for name, entry in dict(json.loads(text)).items()}


def _arranged(table: pd.DataFrame) -> pd.DataFrame:
    """With the columns, types and order of results.csv."""
    others = present(table, sorted(set(table.columns) - {*FIRST, *LAST}))
    table = table.reindex(columns=[*FIRST, *others, *LAST]).astype({"amount": float})
    missing = [name for name in (*WORDS, *HASHES) if table[name].dtype == np.float64]
    table = table.astype(dict.fromkeys(missing, object)).fillna(dict.fromkeys(WORDS, ""))
    return in_set_order(table, within=LABELS).reset_index(drop=True)


def _from_csv(path: Path) -> pd.DataFrame:
    read = files.read_table(path, expected=re.compile("|".join(FIRST)), max_values=10**9)
    if missing := [name for name in (*LABELS, *SETS, "run") if name not in read.frame]:
        raise InputError(f"{path} is not a table of results: it has no column '{missing[0]}'.")
    words = [name for name in read.frame if name in (*WORDS, *HASHES, "renew", "metric_info")]
    numbers = [name for name in read.frame if name not in words]
    table = pd.DataFrame(read.numbers(numbers, missing=True), columns=numbers)
    for name in words:
        codes, texts = read.categories(name)
        table[name] = np.array([text or np.nan for text in texts], object)[codes]
    return table.astype({"seed": int, "severity": int})
