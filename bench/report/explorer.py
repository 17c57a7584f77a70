"""The numbers behind the page's tables and chart, as plain values for JSON."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D

from shiftbench.comparison import table
from shiftbench.comparison.grid import CONTENDER, metric_names
from shiftbench.comparison.table import Comparison
from shiftbench.core import tables
from shiftbench.core.set_kinds import SetKind, bare_name
from shiftbench.figures import style
from shiftbench.store.results import LAST, present

NOT_CHOSEN = ("examples", "ece_floor", "infinite_nll_rows", *LAST)
SUMMARY = "each shift's mean, and OOD"

Json = dict[str, Any]


def explorer(rows: pd.DataFrame, summaries: Sequence[Comparison]) -> Json:
    """One data set's overview table, and a view (table and chart) for each metric and shift.

    A view has `columns`, and a column has a cell for each of the `methods`, by name.
    """
    names = [name for name in present(rows, metric_names(rows)) if name not in NOT_CHOSEN]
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
    views = {view["name"]: view for x in by_severity for view in _shift_views(x)}
    summary = {"name": SUMMARY, "notes": by_shift.notes(), "columns": _columns(by_shift)}
    metric = by_shift.grid.metric
    about = {"name": metric.name, "label": metric.label, "better": metric.direction}
    return about | {"views": [*views.values(), summary]}


def _shift_views(comparison: Comparison) -> Iterator[Json]:
    """For each shift, a view of the clean set followed by the shift's severities."""
    lines, columns, notes = comparison.grid.lines, _columns(comparison), comparison.notes()
    clean = [columns[line] for line in lines.index[SetKind.CLEAN.mask(lines)]]
    for shift, own in lines[lines.severity > 0].groupby("shift", sort=False):
        shifted = [columns[i] | {"name": x.removeprefix(f"{shift} ")} for i, x in own.name.items()]
        severities = [0] * len(clean) + own.severity.tolist()
        yield {"name": shift, "notes": notes, "columns": clean + shifted, "severities": severities}


def _overview(summary: Comparison) -> Iterator[Json]:
    for column, shift in zip(_columns(summary), summary.grid.lines["shift"], strict=True):
        yield column | {"group": summary.grid.metric.label, "name": bare_name(shift)}


def _columns(comparison: Comparison) -> list[Json]:
    """A column for each line. Its `floor` is the mean noise floor, where the metric is ECE."""
    grid, texts, columns = comparison.grid, comparison.cells(), []
    names, estimate = grid.contenders.name.tolist(), comparison.estimate
    mean, margin, seeds = estimate.mean, estimate.margin, estimate.seeds
    for line, name in enumerate(grid.lines.name):
        cells = []
        for at in np.flatnonzero(seeds[line]):
            text, _, spread = texts[line, at].partition(" ")
            numbers = {"mean": _finite(mean[line, at]), "margin": _finite(margin[line, at])}
            shown = {"text": text, "spread": spread, "best": bool(comparison.best[line, at])}
            cells.append({"method": names[at], **numbers, **shown})
        floor = ""
        if comparison.has_floor:
            floor = tables.number(grid.rows.ece_floor[grid.rows.line == line].mean())
        columns.append(
            {"name": name, "better": grid.metric.direction, "cells": cells, "floor": floor}
        )
    return columns


def _finite(value: float) -> float | None:
    return float(f"{value:.7g}") if math.isfinite(value) else None


def _outline(marker: str) -> str:
    """The points of an SVG polygon, 8 across, in the shape of matplotlib's marker."""
    shape = MarkerStyle(marker)
    points = np.asarray(
        shape.get_path().to_polygons(shape.get_transform() + Affine2D().scale(80))[0]
    )
    return " ".join(f"{x / 10:.2f},{-y / 10:.2f}" for x, y in points)
