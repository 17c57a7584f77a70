"""The numbers behind the page's tables and chart, as plain values for JSON."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D

from shiftbench.comparison import table
from shiftbench.comparison.grid import CONTENDER, Grid, metric_names
from shiftbench.comparison.paired import direction
from shiftbench.comparison.table import Comparison
from shiftbench.core import tables
from shiftbench.figures import canvas, style
from shiftbench.store.results import LAST

NOT_CHOSEN = ("examples", "ece_floor", "infinite_nll_rows", *LAST)
SUMMARY = "each shift's mean, and OOD"

Json = dict[str, Any]


def explorer(rows: pd.DataFrame, summaries: Sequence[Comparison]) -> Json:
    """Of one data set: the overview, and for each metric a view for each choice of shift.

    A view has `columns`, and a column has a cell for each of the `methods`, by name.
    """
    names = [x for x in metric_names(rows) if x not in NOT_CHOSEN and rows[x].notna().any()]
    pooled = (rows.suite != "").any()
    ways = ("severity", "set", "shift") if pooled else ("severity", "shift")
    made = [[table.comparisons(rows, [name], by=by) for by in ways] for name in names]
    metrics = [_metric(*(x for each in own for x in each)) for own in made if all(own)]
    contenders = pd.concat([x.grid.contenders for own in made for x in own[0]])
    looks = style.looks(contenders.sort_values(CONTENDER).drop_duplicates("name"))
    return {
        "methods": [
            {"name": name, "colour": x.colour, "dash": x.dash, "marker": _outline(x.marker)}
            for name, x in looks.items()
        ],
        "overview": {"columns": [column for x in summaries for column in _overview(x)]},
        "metrics": metrics,
    }


def _metric(*comparisons: Comparison) -> Json:
    *by_severity, by_shift = comparisons
    ladders = {view["name"]: view for x in by_severity for view in _ladders(x)}
    summary = _view(by_shift, SUMMARY, by_shift.grid.lines.index)
    metric = by_shift.grid.metric
    return {
        "name": metric,
        "label": canvas.metric_name(metric),
        "better": direction(metric),
        "views": [*ladders.values(), summary],
    }


def _ladders(comparison: Comparison) -> Iterator[Json]:
    lines = comparison.grid.lines
    clean = lines[lines["shift"] == "clean"]
    for shift, own in lines[lines.severity > 0].groupby("shift", sort=False):
        view = _view(comparison, str(shift), [*clean.index, *own.index])
        for column in view["columns"][len(clean) :]:
            column["name"] = column["name"].removeprefix(f"{shift} ")
        yield view | {"severities": [0] * len(clean) + own.severity.tolist()}


def _view(comparison: Comparison, name: str, lines: Sequence[int]) -> Json:
    columns = [_column(comparison, line) for line in lines]
    return {"name": name, "notes": comparison.notes(), "columns": columns}


def _overview(summary: Comparison) -> Iterator[Json]:
    group = canvas.metric_name(summary.grid.metric)
    for line, shift in enumerate(summary.grid.lines["shift"]):
        yield _column(summary, line) | {"group": group, "name": shift.removeprefix("ood/")}


def _column(comparison: Comparison, line: int) -> Json:
    mean, margin, _, seeds = (x[line] for x in comparison.estimate)
    most = comparison.estimate.seeds.max()
    cells = [
        {
            "method": comparison.grid.contenders.name[at],
            "mean": _finite(mean[at]),
            "margin": _finite(margin[at]),
            "text": tables.number(mean[at]),
            "spread": f"± {tables.number(margin[at])}" * math.isfinite(margin[at])
            + f" ({seeds[at]})" * bool(seeds[at] < most),
            "best": bool(comparison.best[line, at]),
        }
        for at in np.flatnonzero(seeds)
    ]
    return {
        "name": comparison.grid.lines.name[line],
        "better": direction(comparison.grid.metric),
        "cells": cells,
        "floor": _floor(comparison.grid, line),
    }


def _floor(grid: Grid, line: int) -> str:
    """The noise floor of ECE, as the mean over the line's runs."""
    if grid.metric != "ece" or "ece_floor" not in grid.rows:
        return ""
    return tables.number(grid.rows.ece_floor[grid.rows.line == line].mean())


def _finite(value: float) -> float | None:
    return float(f"{value:.7g}") if math.isfinite(value) else None


def _outline(marker: str) -> str:
    """The points of an SVG polygon, 8 across, in the shape of matplotlib's marker."""
    shape = MarkerStyle(marker)
    points = np.asarray(
        shape.get_path().to_polygons(shape.get_transform() + Affine2D().scale(80))[0]
    )
    return " ".join(f"{x / 10:.2f},{-y / 10:.2f}" for x, y in points)
