"""One metric of one data set as an array: line × contender × seed.

A contender is a method with all of its settings. A line is one test set, or the mean over several;
a run counts in a line only if it has every one of them.
"""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd

from shiftbench.comparison.intervals import Estimate, over_seeds
from shiftbench.core.errors import check_choice
from shiftbench.metrics.table import MetricInfo, describe
from shiftbench.store.results import in_set_order, metric_table

CONTENDER = ["network", "method", "calibrator", "variant"]
TEST_SET = ["shift", "severity", "amount", "unit", "suite", "inputs"]
QUARTILES = (25, 50, 75)
POOLED = -1

VIEWS = ("severity", "set", "shift", "all", "quartiles")
"""`severity` pools a suite's shifts at each severity, `set` pools nothing, `shift` pools each
shift's or suite's severities, and `all` and `quartiles` summarise every shifted set."""


@dataclasses.dataclass(frozen=True)
class Grid:
    """`values[line, contender, seed]`, NaN where there is no run.

    `lines` has `name`, `shift`, `severity`, `amount`, `unit` and the number of `sets`;
    `contenders` has `name` and the labels. `rows` are the results behind the values, with their
    positions in `line`, `contender` and `seed_index`. `incomplete` names the contenders of which a
    run was left out. With `quartiles`, the lines are quartiles of all rows instead of means.
    A line that pools several severities has the severity POOLED.
    """

    dataset: str
    metric: MetricInfo
    lines: pd.DataFrame
    contenders: pd.DataFrame
    values: np.ndarray
    rows: pd.DataFrame
    incomplete: list[str]
    quartiles: bool = False

    @functools.cached_property
    def estimate(self) -> Estimate:
        """The mean over seeds, [line, contender]."""
        return over_seeds(self.values)

    @property
    def older(self) -> list[str]:
        """The contenders with a row whose code has changed since."""
        older = self.rows.contender[self.rows.renew.notna()] if "renew" in self.rows else []
        return list(self.contenders.name[np.unique(older)])

    def of(self, column: str) -> np.ndarray:
        """Another column of the same rows, shaped as `values`."""
        return (_quartiles if self.quartiles else _array)(self.rows, column, self.values.shape)


def metric_names(results: pd.DataFrame) -> list[str]:
    return [x for x in results.select_dtypes("number") if x not in ("seed", *TEST_SET)]


def grids(results: pd.DataFrame, metric: str, by: str = "severity") -> list[Grid]:
    """A grid for each data set that has values of `metric`."""
    check_choice("metric", metric, metric_names(results))
    check_choice("view", by, VIEWS)
    present = results[results[metric].notna()]
    info = describe(metric, metric_table(present))
    return [_grid(str(name), rows, info, by) for name, rows in present.groupby("dataset")]


def contender_name(labels: Any) -> str:
    """Such as `ensemble +temperature members=3`, from anything with those labels as attributes."""
    plain = labels.calibrator in ("none", labels.method)
    return f"{labels.method}{'' if plain else f' +{labels.calibrator}'} {labels.variant}".strip()


def set_names(sets: pd.DataFrame) -> pd.Series:
    """Such as `rotation 15°`, with the severity or the inputs' hash where sets differ in it."""
    amounts = [f" {x.amount:g}{x.unit}" if pd.notna(x.amount) else "" for x in sets.itertuples()]
    names = sets["shift"] + pd.Series(amounts, sets.index)
    for column in ("severity", "inputs"):
        unclear = sets[column].groupby(names).transform("nunique") > 1
        if column == "severity":
            unclear |= sets.amount.isna() & (sets.severity > 0)
        names = names.mask(unclear, names + f" ({column} " + sets[column].astype(str) + ")")
    return names


def _grid(dataset: str, rows: pd.DataFrame, metric: MetricInfo, by: str) -> Grid:
    if rows.inputs.isna().any():
        rows = rows.assign(inputs=_inputs_of_filed(rows))
    set_index, sets = _distinct(rows, TEST_SET)
    contender, contenders = _distinct(rows, CONTENDER)
    rows = rows.assign(
        set=set_index, contender=contender, seed_index=rows.seed.factorize(sort=True)[0]
    )

    contenders["name"] = [contender_name(labels) for labels in contenders.itertuples()]
    if contenders.network.nunique() > 1:
        contenders["name"] += " (" + contenders.network + ")"
    sets = _pooled(in_set_order(sets.assign(name=set_names(sets))), by, rows)
    sets["line"] = sets.name.factorize()[0]
    rows = rows.assign(line=sets.line.sort_index().to_numpy()[set_index])
    lines = sets.groupby("line").agg(
        **{x: (x, "first") for x in ("name", "shift", "severity", "amount", "unit")},
        sets=("name", "size"),
    )
    whole = _whole(rows, rows.line, lines.sets.to_numpy()[rows.line])
    incomplete = list(contenders.name[np.unique(rows.contender[~whole])])
    shape = (len(lines), len(contenders), rows.seed_index.max() + 1)
    rows = rows[whole]
    values = _array(rows, metric.name, shape)
    grid = Grid(dataset, metric, lines, contenders, values, rows, incomplete)
    return _with_quartiles(grid) if by == "quartiles" else grid


def _inputs_of_filed(rows: pd.DataFrame) -> pd.Series:
    """Rows that `score` filed have no `inputs`; they join the set of equal name and labels."""
    alike = [rows["shift"], rows.severity, rows.examples.fillna(0).astype(int)]
    truth = rows.truth.fillna(rows.truth.groupby(alike).transform("first")).fillna("")
    known = rows.inputs.groupby([*alike, truth]).transform("first")
    return rows.inputs.fillna(known).fillna(alike[-1].astype(str) + truth)


def _distinct(rows: pd.DataFrame, columns: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's position among the distinct values of `columns`, and those values."""
    index = rows.groupby(columns, dropna=False).ngroup().to_numpy()
    return index, rows[columns].iloc[np.unique(index, return_index=True)[1]].reset_index(drop=True)


def _pooled(sets: pd.DataFrame, by: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Give the sets that `by` averages into one line the same name, shift, severity and amount."""
    suite = sets.suite.astype(str)
    if by == "severity":
        name = suite + " " + sets.severity.astype(str)
        line = name.sort_index().to_numpy()[rows.set]
        sizes = name.map(name.value_counts())
        # Where runs have different parts of a suite, its shifts stand apart.
        partial = set(line[~_whole(rows, line, sizes.sort_index().to_numpy()[rows.set])])
        pool = (suite != "") & (sizes > 1) & ~name.isin(partial)
        shared = {"name": name, "shift": suite, "amount": sets.severity}
    else:
        pool = (sets.severity > 0) & (by != "set")
        shift = suite.mask(suite == "", sets["shift"]) if by == "shift" else "shifted"
        shared = {"name": shift, "shift": shift, "severity": POOLED, "amount": np.nan}
    sets = sets.assign(**{x: sets[x].mask(pool, value) for x, value in shared.items()})
    counts = sets.groupby("name").name.transform("size").astype(str)
    return in_set_order(
        sets.assign(name=sets.name.mask(pool, sets.name + " (" + counts + " sets)"))
    )


def _whole(rows: pd.DataFrame, line: Any, sizes: np.ndarray) -> np.ndarray:
    """Whether each row's run has all `sizes` sets of the row's line."""
    return rows.groupby([line, "contender", "seed_index"]).set.transform("size").to_numpy() == sizes


def _array(rows: pd.DataFrame, column: str, shape: tuple[int, ...]) -> np.ndarray:
    cell = np.ravel_multi_index((rows.line, rows.contender, rows.seed_index), shape)
    size = int(np.prod(shape))
    with np.errstate(invalid="ignore"):
        means = np.bincount(cell, rows[column], size) / np.bincount(cell, minlength=size)
    return means.reshape(shape)


def _quartiles(rows: pd.DataFrame, column: str, shape: tuple[int, ...]) -> np.ndarray:
    values = np.full(shape, np.nan)
    for (contender, seed), own in rows.groupby(["contender", "seed_index"])[column]:
        with np.errstate(invalid="ignore"):
            values[:, contender, seed] = np.percentile(own, QUARTILES)
    return values


def _with_quartiles(grid: Grid) -> Grid:
    """Replace the lines by each seed's quartiles over the shifted sets."""
    rows = grid.rows[grid.rows.severity > 0]
    pooled = grid.lines[grid.lines.severity == POOLED]
    lines = pooled.loc[pooled.index.repeat(len(QUARTILES))].reset_index(drop=True)
    lines["name"] = [
        f"{q}% of {count} sets" for q, count in zip(QUARTILES, lines.sets, strict=False)
    ]
    values = _quartiles(rows, grid.metric.name, (len(lines), *grid.values.shape[1:]))
    return dataclasses.replace(grid, lines=lines, values=values, rows=rows, quartiles=True)
