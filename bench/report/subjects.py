"""Find the runs of the methods of Ovadia et al. (2019), and look up their metrics by seed."""

import functools
import re

import numpy as np
import pandas as pd

from shiftbench.comparison.grid import Grid, contender_name, grids
from shiftbench.core.set_kinds import SetKind, bare_name
from shiftbench.store.results import present

METHODS = ("deterministic", "temperature", "ensemble", "mc_dropout", "ll_dropout", "svi", "ll_svi")
JUDGED_UP_TO = {"rotation": 90, "translation": 14}
"""Degrees and pixels. Further on, digits come to look like digits again."""


class Untestable(Exception):
    """The runs lack something that a claim needs."""


class Subjects:
    """The paper's methods on one data set and network. All arrays are over the same seeds."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._rows = rows[rows.method.isin(METHODS)]
        self._seeds = np.unique(rows.seed)
        runs = self._rows.drop_duplicates(["method", "calibrator", "variant"])
        plain = runs[(runs.calibrator == "none") | (runs.calibrator == runs.method)]
        self._runs = {method: _least_changed(own) for method, own in plain.groupby("method")}
        self._grid = functools.cache(self._make_grid)

    @property
    def methods(self) -> list[str]:
        """Those of the paper's methods that were run."""
        if not self._runs:
            raise Untestable("None of the paper's methods was run.")
        return [method for method in METHODS if method in self._runs]

    def name(self, method: str, *, members: int | None = None) -> str:
        """The variant with the fewest changed settings; of ensembles, the largest."""
        if method not in self._runs:
            raise Untestable(f"It needs runs of {method}.")
        runs = self._runs[method]
        if method == "ensemble" and (members or len(runs) > 1):
            runs = runs[runs.passes == (members or runs.passes.max())]
        if runs.empty:
            raise Untestable(f"It needs an ensemble of {members or 'known size'}.")
        if len(runs) > 1:
            raise Untestable(f"Several variants of {method} could be meant; --best picks one.")
        return contender_name(runs.iloc[0])

    def on(self, shift: str, metric: str, name: str) -> np.ndarray:
        """A contender's metric [seed] on `clean`, on an OOD set, or averaged over `shifted`."""
        grid = self._grid(metric, "all")
        lines = grid.lines.index[grid.lines["shift"] == shift]
        if len(lines) != 1:
            raise Untestable(f"It needs {metric} on {shift} data, the same for all runs.")
        return self._values(grid, name)[lines[0]]

    def by_severity(self, metric: str, name: str) -> dict[str, pd.DataFrame]:
        """A contender's metric [severity, seed] under each shift or suite, within JUDGED_UP_TO."""
        grid = self._grid(metric, "severity")
        lines, values = grid.lines, self._values(grid, name)
        judged = lines[(lines.severity > 0) & ~(lines.amount > lines["shift"].map(JUDGED_UP_TO))]
        if judged.empty:
            raise Untestable("It needs shifted sets, within 90° or 14 pixels.")
        return {
            str(shift): pd.DataFrame(values[own.index], own.severity)
            for shift, own in judged.groupby("shift")
        }

    def ood_set(self, pattern: str) -> str | None:
        """The stored name of the first OOD set that matches a regular expression."""
        names = self._rows["shift"][SetKind.OOD.mask(self._rows)].unique()
        return next((x for x in names if re.search(pattern, bare_name(x), re.IGNORECASE)), None)

    def _make_grid(self, metric: str, by: str) -> Grid:
        if not present(self._rows, [metric]):
            raise Untestable(f"It needs {metric}.")
        return grids(self._rows, metric, by)[0]

    def _values(self, grid: Grid, name: str) -> np.ndarray:
        """[line, seed]; a grid has only the seeds and contenders that have its metric."""
        values = np.full((len(grid.lines), len(self._seeds)), np.nan)
        seeds = np.isin(self._seeds, self._rows.seed[self._rows[grid.metric.name].notna()])
        for contender in np.flatnonzero(grid.contenders.name == name):
            values[:, seeds] = grid.values[:, contender]
        return values


def _least_changed(runs: pd.DataFrame) -> pd.DataFrame:
    changes = runs.variant.str.count("=") - runs.variant.str.count(r"(?<!\S)members=")
    return runs[changes == changes.min()]
