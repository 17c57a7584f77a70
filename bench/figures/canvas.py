"""What the report's figures share: panels, legends and the names of metrics."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from shiftbench.comparing.judging import direction
from shiftbench.figures.style import Look

TEXT, SMALL = 9, 8
LEAST_WIDTH, LETTER = 6.5, 0.068
"""In inches: a paper's text, and a small letter."""

NAMES = {"nll": "NLL", "ece": "ECE", "brier": "Brier score", "ood_auroc": "OOD AUROC"}


def metric_name(metric: str) -> str:
    return NAMES.get(metric, metric.replace("_", " "))


def metric_label(metric: str) -> str:
    """With an arrow that points to the better side."""
    return metric_name(metric) + ("", " ↑", " ↓")[direction(metric)]


def panels(
    rows: int, columns: int, size: tuple[float, float] = (3.0, 2.4), **options: Any
) -> tuple[Figure, np.ndarray]:
    """Axes [rows, columns], each about `size` inches."""
    width = max(LEAST_WIDTH, 0.5 + columns * size[0])
    figure = Figure(figsize=(width, 0.4 + rows * size[1]), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set(color="#555555", linewidth=0.6)
        axes.tick_params(labelsize=SMALL, color="#555555", width=0.6, length=2.5)
        axes.grid(axis="y", color="#E6E6E6", linewidth=0.5)
        axes.set_axisbelow(True)
    return figure, grid


def wrapped(count: int, most: int) -> tuple[int, int]:
    """Rows and columns for `count` panels, evenly filled, with at most `most` in a row."""
    rows = math.ceil(count / most)
    return rows, math.ceil(count / rows)


def label(axes: Axes, *, title: str = "", x: str = "", y: str = "") -> None:
    axes.set_title(title, size=TEXT, y=1, parse_math=False)
    axes.set_xlabel(x, size=TEXT, parse_math=False)
    axes.set_ylabel(y, size=TEXT, parse_math=False)


def plain_ticks(axis: Any, places: Any) -> None:
    """Ticks at `places` alone, as ordinary numbers also on a logarithmic axis."""
    axis.set_ticks(places, [f"{x:,g}" for x in places])
    axis.set_minor_locator(NullLocator())


def legend(figure: Figure, looks: Mapping[str, Look]) -> None:
    """Below the panels, in room that is added for it."""
    width, height = figure.get_size_inches()
    fitting = max(1, int(width / (0.7 + LETTER * max(map(len, looks)))))
    rows, columns = wrapped(len(looks), fitting)
    figure.set_size_inches(width, height + 0.1 + 0.18 * rows)
    box = figure.legend(
        [Line2D([], [], **look.line()) for look in looks.values()],
        [""] * len(looks),
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=SMALL,
        handlelength=3.2,
        columnspacing=1.6,
    )
    # Given as labels, names that start with an underscore would be dropped.
    for text, name in zip(box.get_texts(), looks, strict=True):
        text.set(text=name, parse_math=False)
