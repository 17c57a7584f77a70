"""Comparisons as tables: methods side by side, with intervals, in four formats."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shiftbench.comparison import intervals
from shiftbench.comparison.grid import Grid, contender_name, grids, metric_names, set_names
from shiftbench.comparison.intervals import Estimate
from shiftbench.comparison.paired import differences, find_contender, has_contender, ranking
from shiftbench.core import tables
from shiftbench.methods.predictions.distribution import POOLED_SCORES
from shiftbench.metrics.table import NEITHER, shown_by
from shiftbench.store.results import FIRST, LAST, metric_table, spreadsheet_safe


@dataclasses.dataclass(frozen=True)
class Comparison:
    """One table: estimates [line, contender] of `quantity`. `over` names what each one averages."""

    grid: Grid
    quantity: str
    estimate: Estimate
    over: np.ndarray
    best: np.ndarray
    remark: str = ""

    @property
    def title(self) -> str:
        networks = self.grid.contenders.network.unique()
        network = f", {networks[0]}" if len(networks) == 1 else ""
        return f"{self.quantity} on {self.grid.dataset}{network}"

    def notes(self, *, standard_error: bool = False) -> str:
        seeds = self.estimate.seeds[self.estimate.seeds > 0]
        most = seeds.max()
        kinds = ", or over ".join(np.unique(self.over[np.isfinite(self.estimate.margin)]))
        spread = "standard error" if standard_error else "95% interval"
        notes = [f"Mean ± {spread} over {kinds}." if kinds else "No intervals."]
        if seeds.min() < most:
            notes.append(f"{most} seeds, or as many as stand in brackets.")
        else:
            notes.append("One seed." if most == 1 else f"{most} seeds.")
        if self.best.any():
            notes.append("Marked: the best, and those that the seeds cannot tell from it.")
        if self.remark:
            notes.append(self.remark)
        if self.has_floor:
            notes.append("A perfectly calibrated model would score the noise floor.")
        if self.grid.incomplete:
            notes.append(
                f"Left out where a run lacks some sets: {', '.join(self.grid.incomplete)}."
            )
        if older := self.grid.older:
            notes.append(f"Made with older code: {', '.join(older)}.")
        return " ".join(notes)

    def cells(self, *, standard_error: bool = False) -> np.ndarray:
        """[line, contender] texts of mean ± margin, with the number of seeds where it is lower."""
        mean, margin, error, seeds = self.estimate
        spread, most = error if standard_error else margin, seeds.max()
        cells = np.full(mean.shape, "", object)
        for at in zip(*np.nonzero(seeds), strict=True):
            cell = tables.plus_minus(mean[at], spread[at])
            cell += f" ({seeds[at]})" if seeds[at] < most else ""
            cells[at] = tables.Bold(cell) if self.best[at] else cell
        return cells

    def columns(self, *, standard_error: bool = False) -> dict[str, list[str]]:
        """Lines down and contenders across, or the other way round for many contenders."""
        shown = self.estimate.seeds.any(axis=0)
        cells = self.cells(standard_error=standard_error)[:, shown]
        across = list(self.grid.contenders.name[shown])
        if self.has_floor:
            floors = intervals.over_seeds(self.grid.of("ece_floor")).mean
            cells = np.column_stack([cells, [_range(line[~np.isnan(line)]) for line in floors]])
            across.append("(noise floor)")
        down = list(self.grid.lines.name)
        if len(across) > max(4, len(down)):
            return {"method": across} | dict(zip(down, cells.tolist(), strict=True))
        return {"test set": down} | dict(zip(across, cells.T.tolist(), strict=True))

    def frame(self) -> pd.DataFrame:
        """A row for each cell."""
        line, contender = np.nonzero(self.estimate.seeds)
        mean, margin, error, seeds = (x[line, contender] for x in self.estimate)
        labels = self.grid.contenders.drop(columns="name").iloc[contender].reset_index(drop=True)
        sets = self.grid.lines.rename(columns={"name": "line"}).iloc[line].reset_index(drop=True)
        sets["severity"] = sets.severity.where(sets.severity >= 0).astype("Int64")
        front = pd.DataFrame({"metric": self.quantity, "dataset": self.grid.dataset}, labels.index)
        return pd.concat([front, labels, sets], axis=1).assign(
            mean=mean,
            low=mean - margin,
            high=mean + margin,
            standard_error=error,
            seeds=seeds,
            over=self.over[line, contender],
            best=self.best[line, contender],
        )

    @property
    def has_floor(self) -> bool:
        """Whether these are ECEs that come with their noise floor."""
        rows = self.grid.rows
        return self.quantity == "ece" and "ece_floor" in rows and rows.ece_floor.notna().any()


def comparisons(
    results: pd.DataFrame,
    metrics: Sequence[str] | None = None,
    *,
    by: str = "severity",
    against: str | None = None,
    results_dir: Path | None = None,
) -> list[Comparison]:
    """A table for each data set and metric; `against` gives paired differences and Brier skill."""
    if metrics is None:
        metrics = [name for name in default_metrics(results) if name in results]
    found = [grid for metric in dict.fromkeys(metrics) for grid in grids(results, metric, by)]
    if against is None:
        made = [_plain(grid) for grid in found]
    else:
        found = [grid for grid in found if has_contender(grid, against)] or found
        made = [_against(grid, against, results_dir, skill=False) for grid in found]
        briers = [x for x in grids(results, "brier", by) if has_contender(x, against)]
        made += [_against(grid, against, results_dir, skill=True) for grid in briers]
    return sorted((x for x in made if x.estimate.seeds.any()), key=lambda x: x.grid.dataset)


def default_metrics(results: pd.DataFrame) -> list[str]:
    return shown_by("compare", metric_table(results)) + _own_detection(results)


def render(made: Sequence[Comparison], form: str = "text", *, standard_error: bool = False) -> str:
    if form == "csv":
        cells = pd.concat([comparison.frame() for comparison in made], ignore_index=True)
        return spreadsheet_safe(cells).to_csv(index=False).rstrip()
    captioned = tables.CAPTIONED[form]
    options = {"standard_error": standard_error}
    return "\n\n".join(captioned(x.title, x.columns(**options), x.notes(**options)) for x in made)


def one_run(rows: pd.DataFrame, *, every_metric: bool) -> str:
    """A single run on each of its test sets, with the headline metrics or with all."""
    short = {x.name: x.short for x in metric_table(rows).values() if x.short}
    shown = [*short, *default_metrics(rows)]
    if every_metric:
        shown = [*short, *sorted(set(metric_names(rows)) - {*FIRST, *LAST})]
    first = rows.iloc[0]
    title = f"{contender_name(first)} on {first.dataset}, {first.network}, seed {first.seed}"
    parts = []
    for _, part in rows.groupby(rows.nll.isna()):
        metrics = part.reindex(columns=list(dict.fromkeys(shown)))
        metrics = metrics.dropna(axis="columns", how="all")
        table = metrics.map(tables.number).rename(columns=short)
        table.insert(0, "test set", set_names(part))
        parts.append(tables.text(table, labels=1))
    cost = (
        f"Training took {first.train_seconds:.1f} s and prediction "
        f"{rows.predict_seconds.sum():.1f} s, without compilation."
    )
    return "\n\n".join([tables.paragraph(title), *parts, cost])


def _own_detection(rows: pd.DataFrame) -> list[str]:
    """`ood_auroc` goes by entropy, so a method's own score is shown beside it."""
    scores = [x.removeprefix("ood_auroc_") for x in rows if x.startswith("ood_auroc_")]
    return [f"ood_auroc_{score}" for score in scores if score not in {"confidence", *POOLED_SCORES}]


def _plain(grid: Grid) -> Comparison:
    best, remark = ranking(grid).best, ""
    unjudged = ((grid.estimate.seeds > 1).sum(axis=1) > 1) & ~best.any(axis=1)
    if unjudged.any() and grid.metric.direction != NEITHER:
        remark = "Nothing is marked where the best mean has one seed."
    over = np.full(best.shape, "seeds")
    return Comparison(grid, grid.metric.name, grid.estimate, over, best, remark)


def _against(grid: Grid, name: str, results_dir: Path | None, *, skill: bool) -> Comparison:
    reference = find_contender(grid, name)
    estimate, by_example = differences(grid, reference, results_dir, skill=skill)
    unpaired = grid.contenders.name[~estimate.seeds.any(axis=0)]
    estimate.seeds[:, reference] = 0
    estimate.margin[:, reference] = np.nan
    with_examples = np.where(estimate.seeds > 1, "seeds and test examples", "test examples alone")
    name = grid.contenders.name[reference]
    quantity = f"Brier skill over {name}" if skill else f"{grid.metric.name} minus that of {name}"
    over = np.where(by_example, with_examples, "seeds only")
    remark = f"No seed and test set in common with {name}: {', '.join(unpaired)}."
    return Comparison(
        grid, quantity, estimate, over, np.zeros_like(by_example), remark if len(unpaired) else ""
    )


def _range(values: np.ndarray) -> str:
    ends = (values.min(), values.max()) if len(values) else ()
    return " to ".join(dict.fromkeys(f"{value:.3f}" for value in ends))
