"""The figures that a table of results can fill, with their captions."""

import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from shiftbench.figures import canvas, severity


@dataclasses.dataclass(frozen=True)
class Entry:
    """`name` is unique, and safe as a file's stem. The other texts are plain, not escaped."""

    name: str
    dataset: str
    title: str
    caption: str
    draw: Callable[[], Figure]


def gallery(results: pd.DataFrame, results_dir: Path | None) -> list[Entry]:
    """Without `results_dir`, only the figures that need no run folder."""
    return [
        Entry(
            f"{place}-{re.sub(r'[^A-Za-z0-9_]+', '_', dataset)[:40]}-{metric}-severity",
            dataset,
            f"{canvas.metric_name(metric)} under shift",
            "Means over seeds, with 95% bands.",
            functools.partial(severity.against_severity, rows, metric),
        )
        for place, (dataset, rows) in enumerate(results.groupby("dataset"), 1)
        for metric in ("accuracy", "ece")
        if rows[metric][rows.severity > 0].notna().any()
    ]
