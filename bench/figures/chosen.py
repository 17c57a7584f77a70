"""Choose the runs and test sets that a figure shows, and load their per-example files."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

from shiftbench.comparison.grid import CONTENDER, Grid, grids
from shiftbench.core.errors import InputError, check_choice
from shiftbench.core.set_kinds import CLEAN, SetKind
from shiftbench.figures.style import Look, looks
from shiftbench.metrics.outcomes import Outcomes
from shiftbench.store.runs import run_folder

MAX_CONTENDERS = 24


def only_grid(results: pd.DataFrame, metric: str, by: str = "severity") -> Grid:
    if results.dataset.nunique() > 1:
        names = ", ".join(results.dataset.unique())
        raise InputError(f"A figure shows one data set. Select the rows of one of: {names}.")
    if not (found := grids(results, metric, by)):
        raise InputError(f"These results have no values of {metric}.")
    return found[0]


@dataclasses.dataclass(frozen=True)
class Chosen:
    """`rows` are the results of each contender's lowest seed, with its `name` and the `set_name`.

    `styles` has the first 24 of all `contenders`.
    """

    rows: pd.DataFrame
    styles: dict[str, Look]
    contenders: int
    results_dir: Path

    @classmethod
    def of(cls, results: pd.DataFrame, results_dir: str | Path) -> "Chosen":
        lowest = results.seed == results.groupby(["dataset", *CONTENDER]).seed.transform("min")
        grid = only_grid(results[lowest], "examples", "set")
        rows = grid.rows.assign(
            name=grid.contenders.name.to_numpy()[grid.rows.contender],
            set_name=grid.lines.name.to_numpy()[grid.rows.line],
        )
        rows = rows[rows.contender < MAX_CONTENDERS].sort_values(["line", "contender"])
        styles = dict(list(looks(grid.contenders).items())[:MAX_CONTENDERS])
        return cls(rows, styles, len(grid.contenders), Path(results_dir))

    def first(self, kind: SetKind) -> str | None:
        """The name of the first set of this kind, among those that the most contenders have."""
        return next(iter(self._most_shared(kind.mask(self.rows)).set_name), None)

    def shifted(self, metric: str = "accuracy") -> str | None:
        """The set of median `metric`, so that neither the mildest nor the worst stands for all."""
        rows = self._most_shared((self.rows.severity > 0) & self.rows[metric].notna())
        ranked = rows.groupby("set_name")[metric].mean().sort_values(kind="stable").index
        return ranked[(len(ranked) - 1) // 2] if len(ranked) else None

    def labelled(self, shifted: str | None = None) -> list[str]:
        """The names of the clean set and of a shifted one, where the results have them."""
        names = [name for name in (self.first(SetKind.CLEAN), shifted or self.shifted()) if name]
        for name in names or [CLEAN]:
            check_choice("test set", name, self.rows.set_name[self.rows.accuracy.notna()].unique())
        return names

    def on(self, set_name: str) -> pd.DataFrame:
        check_choice("test set", set_name, list(self.rows.set_name.unique()))
        return self.rows[self.rows.set_name == set_name]

    def file(self, run: str, stored_as: str) -> Path:
        return run_folder(self.results_dir, run).examples_file(stored_as)

    def arrays(self, run: str, stored_as: str) -> dict[str, np.ndarray]:
        if not self.file(run, stored_as).exists():
            raise InputError(f"{self.file(run, stored_as)} is missing. Repeat that run.")
        return run_folder(self.results_dir, run).examples(stored_as)

    def outcomes(self, set_name: str) -> dict[str, Outcomes]:
        """Each contender's per-example outcomes on a set, for those that have it."""
        return {
            row.name: Outcomes.from_arrays(self.arrays(row.run, row.test_set))
            for row in self.on(set_name).itertuples()
        }

    def _most_shared(self, wanted: pd.Series) -> pd.DataFrame:
        rows = self.rows[wanted]
        sharing = rows.groupby("set_name").set_name.transform("size")
        return rows[sharing == sharing.max()]
