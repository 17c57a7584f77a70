"""A metric as the shift grows: curves with bands, and the box plots of Ovadia et al. (2019)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from shiftbench.comparison.grid import Grid
from shiftbench.core.errors import InputError, check_choice
from shiftbench.core.set_kinds import CLEAN, SetKind
from shiftbench.figures import canvas
from shiftbench.figures.chosen import only_grid
from shiftbench.figures.style import Look, looks

MAX_SHIFTS = 12


def against_severity(results: pd.DataFrame, metric: str = "accuracy") -> Figure:
    """A panel for each of up to 12 shifts or suites, with 95% bands over seeds."""
    grid = only_grid(results, metric)
    estimate, styles = grid.estimate, looks(grid.contenders)
    clean = grid.lines[SetKind.CLEAN.mask(grid.lines)].assign(amount=0.0)
    every = grid.lines[grid.lines.severity > 0].groupby("shift")
    shifts = sorted(every, key=lambda pair: not pair[1].unit.iloc[0])[:MAX_SHIFTS]
    if not shifts:
        raise InputError(f"These results have no shifted set with {metric}.")
    size = (3.2, 3.2) if len(styles) > 8 and len(shifts) < 4 else (2.6, 2.3)
    figure, panels = canvas.tiles(len(shifts), 4 if len(shifts) > 9 else 3, size, sharey=True)
    for axes, (shift, lines) in zip(panels, shifts, strict=True):
        unit = lines.amount.notna().all() and lines.unit.iloc[0].strip()
        column = "amount" if unit else "severity"
        sizes = " or ".join(map(str, np.unique(lines.sets)))
        lines = pd.concat([clean, lines.sort_values(column)])
        for index, look in enumerate(styles.values()):
            own = lines[estimate.seeds[lines.index, index] > 0]
            mean, margin = estimate.mean[own.index, index], estimate.margin[own.index, index]
            canvas.banded(axes, own[column].to_numpy(), mean, margin, look, len(styles))
        places = np.unique(lines[column])
        canvas.plain_ticks(axes.xaxis, places[:: 1 + len(places) // 9])
        canvas.label(
            axes,
            title=shift if sizes == "1" else f"{shift} (mean of {sizes})",
            x=f"amount ({unit})" if unit else "severity",
            y=canvas.metric_label(grid.metric) if axes.get_subplotspec().is_first_col() else "",
        )
    if len(every) > len(shifts):
        figure.suptitle(f"{len(shifts)} of {len(every)} shifts", size=canvas.TEXT)
    canvas.fit_to_means(panels[0], estimate.mean, grid.metric)
    canvas.legend(figure, styles)
    return figure


def suites(results: pd.DataFrame) -> list[str]:
    """The names of the suites that have several shifts."""
    sizes = results[results.suite != ""].groupby("suite")["shift"].nunique()
    return list(sizes.index[sizes > 1])


def boxes(
    results: pd.DataFrame, suite: str = "corruptions", metrics: Sequence[str] = ("accuracy", "ece")
) -> Figure:
    """Box plots over a suite's shifts at each severity. Each shift counts by its mean over seeds.

    So that boxes are comparable, only the sets that all contenders with this suite have count.
    """
    check_choice("suite", suite, suites(results))
    rows = results[(results.suite == suite) | SetKind.CLEAN.mask(results)]
    found = [only_grid(rows, metric, "set") for metric in metrics]
    styles = looks(pd.concat([grid.contenders for grid in found]).drop_duplicates("name"))
    figure, panels = canvas.panels(len(found), 1, (min(0.55 * len(styles), 12), 2.2), sharex=True)
    for axes, grid in zip(panels.flat, found, strict=True):
        _draw_boxes(axes, grid, styles)
        canvas.label(axes, y=canvas.metric_label(grid.metric))
    canvas.label(axes, x=f"severity of {suite}", y=axes.get_ylabel())
    canvas.legend(figure, styles, Look.points)
    return figure


def _draw_boxes(axes: Axes, grid: Grid, styles: dict[str, Look]) -> None:
    estimate, severity = grid.estimate, grid.lines.severity.to_numpy()
    present = estimate.seeds > 0
    entered = np.flatnonzero(present[severity > 0].any(axis=0))
    shared = present[:, entered].all(axis=1)
    levels = np.unique(severity[shared])
    width = 0.84 / max(len(entered), 3)
    for place, index in enumerate(entered if len(levels) else ()):
        look = styles[grid.contenders.name[index]]
        groups = [estimate.mean[shared & (severity == level), index] for level in levels]
        with np.errstate(invalid="ignore"):
            five = [np.percentile(group, (0, 25, 50, 75, 100)) for group in groups]
        least, low, median, high, most = np.transpose(five)
        x = np.arange(len(levels)) + (place - (len(entered) - 1) / 2) * width
        axes.vlines(x, least, most, color=look.colour, linewidth=0.8)
        half = 0.4 * width
        corners = np.transpose([[x - half, x + half, x + half, x - half], [low, low, high, high]])
        fill = 0.4 * np.array(to_rgb(look.colour)) + 0.6
        axes.add_collection(
            PolyCollection(list(corners), facecolor=fill, edgecolor=look.colour, lw=0.6, zorder=2)
        )
        axes.plot(x, median, **look.points(5), zorder=3)
    for gap in range(1, len(levels)):
        axes.axvline(gap - 0.5, color=canvas.FAINT, linewidth=0.5)
    axes.set_xticks(range(len(levels)), [str(level or CLEAN) for level in levels])
    axes.set_xlim(-0.5, max(len(levels), 1) - 0.5)
