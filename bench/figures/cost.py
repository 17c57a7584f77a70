"""What quality costs: in weights, in seconds, and in members of an ensemble."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from shiftbench.comparison.grid import CONTENDER, Grid
from shiftbench.comparison.intervals import over_seeds
from shiftbench.core.errors import InputError
from shiftbench.figures import canvas
from shiftbench.figures.chosen import only_grid
from shiftbench.figures.style import Look, looks

COSTS = {
    "parameters": "parameters (thousands)",
    "train_seconds": "training (s)",
    "predict_seconds": "prediction (ms per example)",
}


def against_cost(results: pd.DataFrame, metric: str = "nll") -> Figure:
    """A row for the clean set and one for the mean over shifted sets; a column for each cost."""
    rescaled = results.assign(
        parameters=results.parameters / 1000,
        predict_seconds=1000 * results.predict_seconds / results.examples,
    )
    grid = only_grid(rescaled, metric, "all")
    estimate, styles = grid.estimate, looks(grid.contenders)
    costs = {x: over_seeds(grid.of(x)).mean for x in COSTS if (grid.rows[x] > 0).any()}
    if not costs:
        raise InputError("These results have no costs.")
    lines = grid.lines.name
    figure, panels = canvas.panels(len(lines), len(costs), (2.4, 2.1), sharex="col", sharey="row")
    for line, row in enumerate(panels):
        for axes, (cost, means) in zip(row, costs.items(), strict=True):
            for index, look in enumerate(styles.values()):
                x, y, margin = (a[line, index] for a in (means, estimate.mean, estimate.margin))
                axes.plot([x, x], [y - margin, y + margin], color=look.colour, lw=0.9, alpha=0.6)
                axes.plot(x, y, **look.points(), zorder=3)
            low, high = means[means > 0].min(), means[means > 0].max()
            axes.set(xscale="log", xlim=(low / 1.7, high * 1.7))
            steps = (1, 2, 5) if high < 15 * low else (1,)
            axes.xaxis.set(major_locator=LogLocator(subs=steps), minor_locator=NullLocator())
            axes.xaxis.set_major_formatter("{x:,g}")
            x_name = COSTS[cost] if line == len(lines) - 1 else ""
            y_name = f"{lines[line]}\n{canvas.metric_label(grid.metric)}" if axes is row[0] else ""
            canvas.label(axes, x=x_name, y=y_name)
        canvas.fit_to_means(row[0], estimate.mean[line], grid.metric)
    figure.align_ylabels()
    canvas.legend(figure, styles, Look.points)
    return figure


def ensembles(results: pd.DataFrame) -> pd.DataFrame:
    """The rows of ensembles of plain networks that come in several sizes, with `passes` the size.

    A single network counts as an ensemble of one. `members` is taken out of the variant, so that
    a contender is all sizes of an ensemble whose other settings agree.
    """
    rows = results[results.method.isin(["ensemble", "deterministic", "temperature"])]
    rows = rows[rows.passes.notna() & ~rows.variant.str.contains(r"(?:^| )base\b")]
    rest = rows.variant.str.replace(r"(^| )members=\d+", "", regex=True).str.strip()
    rows = rows.assign(method="ensemble", variant=rest)
    first = rows.groupby(["dataset", *CONTENDER, "passes", "seed"]).run.transform("first")
    rows = rows[rows.run == first]
    return rows[rows.groupby(["dataset", *CONTENDER]).passes.transform("nunique") > 1]


def against_ensemble_size(
    results: pd.DataFrame, metrics: Sequence[str] = ("accuracy", "nll", "ece")
) -> Figure:
    """A row for the clean set and one for the mean over shifted sets; a column for each metric."""
    rows = ensembles(results)
    if rows.empty:
        raise InputError("These results have no ensemble in several sizes.")
    families = only_grid(rows, metrics[0], "all")
    styles, lines = looks(families.contenders), families.lines.name
    family = families.contenders.set_index(CONTENDER).name
    rows = rows.join(family.rename("family"), on=CONTENDER)
    sized = rows.assign(variant=rows.variant + " " + rows.passes.astype(str))
    figure, panels = canvas.panels(len(lines), len(metrics), (2.5, 2.0), sharex=True)
    for column, metric in zip(panels.T, metrics, strict=True):
        grid = only_grid(sized, metric, "all")
        estimate = grid.estimate
        for axes, (line, line_name) in zip(column, grid.lines.name.items(), strict=False):
            for name, own in _sizes(grid, line).groupby("family"):
                mean, margin = estimate.mean[line, own.index], estimate.margin[line, own.index]
                canvas.banded(axes, own.passes.to_numpy(), mean, margin, styles[name], len(styles))
            x = "ensemble size" if axes is column[-1] else ""
            canvas.label(axes, title=line_name, x=x, y=canvas.metric_label(grid.metric))
            canvas.fit_to_means(axes, estimate.mean[line], grid.metric)
    panels[0, 0].set_xscale("log")
    canvas.plain_ticks(panels[0, 0].xaxis, _apart(np.unique(rows.passes)))
    figure.align_ylabels()
    canvas.legend(figure, styles)
    return figure


def _sizes(grid: Grid, line: int) -> pd.DataFrame:
    """The family and size of each contender in a line, the smallest first."""
    rows = grid.rows[grid.rows.line == line]
    return rows.groupby("contender")[["family", "passes"]].first().sort_values("passes")


def _apart(sizes: np.ndarray) -> np.ndarray:
    """Thin out the sizes, so that their tick labels do not overlap on a logarithmic axis."""
    kept = [sizes[0]]
    for size in sizes[1:]:
        if size / kept[-1] > (sizes[-1] / sizes[0]) ** (1 / 12):
            kept.append(size)
    return np.array(kept)
