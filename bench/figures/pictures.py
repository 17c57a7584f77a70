"""The clean test images that each contender gets wrong with the most confidence."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from shiftbench.core.errors import InputError
from shiftbench.core.set_kinds import SetKind
from shiftbench.figures import canvas
from shiftbench.figures.chosen import Chosen
from shiftbench.store import worst_examples

MAX_ROWS = 6
PICTURE, ROW, HEADING = 0.72, 1.5, 0.26
"""In inches."""


def with_pictures(chosen: Chosen) -> pd.DataFrame:
    """The clean rows of up to six runs that kept their mistakes, of different methods first."""
    clean = chosen.first(SetKind.CLEAN)
    rows = chosen.rows[(chosen.rows.set_name == clean) & (chosen.rows.accuracy < 1)]
    kept = [
        chosen.file(x.run, worst_examples.stored_as(x.test_set)).exists() for x in rows.itertuples()
    ]
    rows = rows.loc[kept]
    return rows.loc[rows.groupby("method").cumcount().nsmallest(MAX_ROWS).index]


def confident_mistakes(results: pd.DataFrame, results_dir: str | Path) -> Figure:
    """A row for each of up to six contenders: the prediction, its confidence and the label."""
    chosen = Chosen.of(results, results_dir)
    rows = with_pictures(chosen)
    if rows.empty:
        raise InputError("None of these runs has pictures of mistakes.")
    figure = Figure(figsize=(canvas.MIN_WIDTH + 0.2, ROW * len(rows)))
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    for place, row in enumerate(rows.itertuples()):
        top = place * ROW + HEADING
        axes.plot(0.2, top - 0.11, **chosen.styles[row.name].points())
        axes.text(0.32, top - 0.11, row.name, size=canvas.TEXT, va="center", parse_math=False)
        kept = chosen.arrays(row.run, worst_examples.stored_as(row.test_set))
        for column, image in enumerate(kept["images"]):
            x = 0.1 + (column + 0.5) * canvas.MIN_WIDTH / worst_examples.COUNT
            height, width = (PICTURE * side / max(image.shape[:2]) for side in image.shape[:2])
            extent = (x - width / 2, x + width / 2, top + height, top)
            axes.imshow(image, "gray", vmin=0, vmax=255, extent=extent, interpolation="none")
            said, label = (_short(kept[name][column]) for name in ("predicted", "label"))
            text = f"said {said}\n{_percent(kept['doubt'][column])}\nis {label}"
            axes.text(
                x, top + height + 0.04, text, size=6.5, ha="center", va="top", parse_math=False
            )
    axes.set(xlim=(0, figure.get_figwidth()), ylim=(figure.get_figheight(), 0))
    return figure


def _short(name: str) -> str:
    return name if len(name) <= 10 else name[:9] + "…"


def _percent(doubt: float) -> str:
    return ">99.99%" if doubt < 1e-4 else f"{1 - doubt:.2%}"
