"""The results table: a view of the run folders, with a row for each run and test set."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from shiftbench.core import atomic
from shiftbench.core.errors import InputError
from shiftbench.datasets.readers import files
from shiftbench.metrics.summary import HEADLINE
from shiftbench.store import index, outdated
from shiftbench.store.locks import Locks
from shiftbench.store.paths import Paths
from shiftbench.store.runs import FAMILY, SETS, Labels

LABELS = tuple(field.name for field in dataclasses.fields(Labels))
FIRST = ("run", *LABELS, *SETS, "examples", *HEADLINE)
COSTS = ("parameters", "passes", "train_seconds", "predict_seconds")
LAST = ("val_nll", *COSTS, "unit", "suite", "device", "inputs", "test_set")
WORDS = ("run", *FAMILY, "variant", "shift", "unit", "suite", "device", "test_set")


def load_results(results_dir: str | Path = "results") -> pd.DataFrame:
    """Every row under `results_dir`, or of a results.csv; a metric that does not apply is NaN.

    Of runs with the same settings and different code, the one requested last counts.
    """
    path = Path(results_dir)
    return _arranged(_from_csv(path)) if path.is_file() else table_of(index.stored_rows(path))


def table_of(stored_rows: pd.DataFrame) -> pd.DataFrame:
    return _arranged(outdated.current(stored_rows) if len(stored_rows) else stored_rows)


def write_results(results_dir: Path) -> pd.DataFrame:
    """Rebuild results.csv, and return its table.

    Processes take turns from the reading on, so an older table never replaces a newer one.
    """
    with Locks(Paths(results_dir).locks) as locks:
        locks.acquire("table", wait=True)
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
    shift = table["shift"].astype(str)
    kind = (shift != "clean").astype(int) + shift.str.startswith("ood/")
    return table.assign(kind=kind).sort_values([*within, "kind", *SETS]).drop(columns="kind")


def _arranged(table: pd.DataFrame) -> pd.DataFrame:
    others = [x for x in sorted(set(table.columns) - {*FIRST, *LAST}) if table[x].notna().any()]
    table = table.reindex(columns=[*FIRST, *others, *LAST]).astype({"amount": float})
    missing = [name for name in (*WORDS, "inputs") if table[name].dtype == np.float64]
    table = table.astype(dict.fromkeys(missing, object)).fillna(dict.fromkeys(WORDS, ""))
    return in_set_order(table, within=LABELS).reset_index(drop=True)


def _from_csv(path: Path) -> pd.DataFrame:
    read = files.read_table(path, expected=re.compile("|".join(FIRST)), max_values=10**9)
    if missing := [name for name in (*LABELS, *SETS, "run") if name not in read.frame]:
        raise InputError(f"{path} is not a table of results: it has no column '{missing[0]}'.")
    words = [name for name in read.frame if name in (*WORDS, "inputs", "renew")]
    numbers = [name for name in read.frame if name not in words]
    table = pd.DataFrame(read.numbers(numbers, missing=True), columns=numbers)
    for name in words:
        codes, texts = read.categories(name)
        table[name] = np.array([text or None for text in texts], object)[codes]
    return table.astype({"seed": int, "severity": int})
