"""A metric as the shift grows: curves with bands, and the box plots of Ovadia et al. (2019)."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shiftbench.comparing.grid import Grid, grids
from shiftbench.comparing.intervals import over_seeds
from shiftbench.datasets.errors import InputError
from shiftbench.figures import canvas
from shiftbench.figures.style import looks

MOST_SHIFTS = 12


def only_grid(results: pd.DataFrame, metric: str, by: str = "severity") -> Grid:
    if results.dataset.nunique() > 1:
        names = ", ".join(results.dataset.unique())
        raise InputError(f"A figure shows one data set. Select the rows of one of: {names}.")
    if not (found := grids(results, metric, by)):
        raise InputError(f"These results have no values of {metric}.")
    return found[0]


def against_severity(results: pd.DataFrame, metric: str = "accuracy") -> Figure:
    """A panel for each of the first 12 shifts or suites, with 95% bands over seeds."""
    grid = only_grid(results, metric)
    estimate, styles = over_seeds(grid.values), looks(grid.contenders)
    clean = grid.lines[grid.lines["shift"] == "clean"].assign(amount=0.0)
    shifts = list(grid.lines[grid.lines.severity > 0].groupby("shift"))[:MOST_SHIFTS]
    if not shifts:
        raise InputError(f"These results have no shifted set with {metric}.")
    rows, columns = canvas.wrapped(len(shifts), 4 if len(shifts) > 9 else 3)
    figure, panels = canvas.panels(rows, columns, sharey=True)
    for axes, (shift, lines) in zip(panels.flat, shifts, strict=False):
        by_amount = lines.amount.notna().all() and lines.unit.iloc[0].strip()
        column = "amount" if by_amount else "severity"
        lines = pd.concat([clean, lines.sort_values(column)])
        for index, look in enumerate(styles.values()):
            own = lines[estimate.seeds[lines.index, index] > 0]
            mean, margin = estimate.mean[own.index, index], estimate.margin[own.index, index]
            x = own[column].to_numpy()
            axes.plot(x, mean, **look.line())
            axes.fill_between(x, mean - margin, mean + margin, color=look.colour, alpha=0.13, lw=0)
        if not by_amount:
            canvas.plain_ticks(axes.xaxis, np.unique(lines.severity))
        y = canvas.metric_label(metric) if axes in panels[:, 0] else ""
        canvas.label(axes, title=shift, x=f"amount ({by_amount})" if by_amount else column, y=y)
    for axes in panels.flat[len(shifts) :]:
        axes.remove()
    canvas.legend(figure, styles)
    return figure
