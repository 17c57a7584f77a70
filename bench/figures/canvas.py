"""What the report's figures share: panels, bands, legends and the names of metrics."""

import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from shiftbench.figures.style import GREY, Look
from shiftbench.metrics.table import HIGHER, LOWER, NEITHER, MetricInfo

INK, FRAME, FAINT = "#222222", "#555555", "#E6E6E6"
TEXT, SMALL = 9, 8
MIN_WIDTH, LETTER = 6.5, 0.068
"""In inches: the width of a paper's text, and of a letter in a legend."""

ARROWS = {HIGHER: " ↑", LOWER: " ↓", NEITHER: ""}


def metric_label(metric: MetricInfo) -> str:
    """An axis label with an arrow that points to the better side."""
    return metric.label + ARROWS[metric.direction]


def panels(
    rows: int, columns: int, size: tuple[float, float] = (3.0, 2.4), **options: Any
) -> tuple[Figure, np.ndarray]:
    """A figure with axes [rows, columns], each about `size` inches."""
    width = max(MIN_WIDTH, 0.5 + columns * size[0])
    figure = Figure(figsize=(width, 0.4 + rows * size[1]), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set(color=FRAME, linewidth=0.6)
        axes.tick_params(labelsize=SMALL, color=FRAME, width=0.6, length=2.5)
        axes.grid(axis="y", color=FAINT, linewidth=0.5)
        axes.set_axisbelow(True)
    return figure, grid


def tiles(
    count: int, max_columns: int, size: tuple[float, float] = (2.6, 2.3), **options: Any
) -> tuple[Figure, list[Any]]:
    """`count` Axes in reading order, with at most `max_columns` in a row."""
    figure, grid = panels(*wrapped(count, max_columns), size, **options)
    for axes in grid.flat[count:]:
        axes.remove()
    return figure, list(grid.flat[:count])


def wrapped(count: int, max_columns: int) -> tuple[int, int]:
    """Rows and columns for `count` panels, evenly filled, with at most `max_columns` in a row."""
    rows = math.ceil(count / max_columns)
    return rows, math.ceil(count / rows)


def label(axes: Axes, *, title: str = "", x: str = "", y: str = "") -> None:
    axes.set_title(title, size=TEXT, y=1, parse_math=False)
    axes.set_xlabel(x, size=TEXT, parse_math=False)
    axes.set_ylabel(y, size=TEXT, parse_math=False)


def label_edges(shown: Sequence[Any], *, x: str, y: str) -> None:
    """Name the axes of `tiles` once for each column and row."""
    columns = shown[0].get_gridspec().ncols
    for axes in shown[-columns:]:
        axes.set_xlabel(x, size=TEXT, parse_math=False)
    for axes in shown[::columns]:
        axes.set_ylabel(y, size=TEXT, parse_math=False)


def banded(
    axes: Axes, x: np.ndarray, mean: np.ndarray, margin: np.ndarray, look: Look, among: int
) -> None:
    """Draw a curve with its band, which is the fainter the more curves it is `among`."""
    axes.plot(x, mean, **look.line())
    alpha = min(0.15, 0.6 / among)
    axes.fill_between(x, mean - margin, mean + margin, color=look.colour, alpha=alpha, linewidth=0)


def fit_to_means(axes: Axes, means: np.ndarray, metric: MetricInfo) -> None:
    """Limit the y axis to the means' surroundings, so that wide intervals do not flatten them."""
    finite = means[np.isfinite(means)]
    if len(finite) and (span := np.ptp(finite)) > 0:
        low, high = axes.get_ylim()
        floor = -0.03 * span if finite.min() >= 0 else -np.inf
        ceiling = 1 + 0.03 * span if metric.name in ("accuracy", "ece") else np.inf
        axes.set_ylim(
            max(low, finite.min() - span / 2, floor), min(high, finite.max() + span / 2, ceiling)
        )


def contrasted(
    axes: Axes, edges: np.ndarray, clean: np.ndarray, other: np.ndarray | None, colour: str
) -> None:
    """Two histograms on a logarithmic scale: the clean set's filled, and the other's outlined."""
    axes.set(yscale="log", ylim=(0.01, 1))
    axes.stairs(clean, edges, fill=True, color=colour, alpha=0.6, linewidth=0)
    if other is not None:
        axes.stairs(other, edges, color=INK, linewidth=0.9)


def plain_ticks(axis: Any, places: Any) -> None:
    """Ticks at `places` alone, as ordinary numbers also on a logarithmic axis."""
    axis.set_ticks(places, [f"{x:,g}" for x in places])
    axis.set_minor_locator(NullLocator())


def legend(
    figure: Figure, looks: Mapping[str, Look], mark: Callable[[Look], dict[str, Any]] = Look.line
) -> None:
    _legend(figure, {name: Line2D([], [], **mark(x)) for name, x in looks.items()})


def contrast_legend(figure: Figure, sets: Sequence[str]) -> None:
    """The legend of `contrasted` histograms. `sets` names the clean set, then the other."""
    marks = Patch(color=GREY, alpha=0.6, linewidth=0), Line2D([], [], color=INK, linewidth=0.9)
    names = f"{sets[0]} (in each method's colour)", *sets[1:]
    _legend(figure, dict(zip(names, marks, strict=False)))


def _legend(figure: Figure, marks: Mapping[str, Artist]) -> None:
    """Make the figure taller, and put a legend below the panels."""
    width, height = figure.get_size_inches()
    names = [textwrap.fill(name, 70) for name in marks]
    fitting = max(1, int(width / (0.7 + LETTER * max(map(len, names)))))
    rows, columns = wrapped(len(marks), fitting)
    figure.set_size_inches(width, height + 0.1 + 0.18 * (rows + "".join(names).count("\n")))
    box = figure.legend(
        list(marks.values()),
        [""] * len(marks),
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=SMALL,
        handlelength=3.2,
        columnspacing=1.6,
    )
    # Given as labels, names that start with an underscore would be dropped.
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)
