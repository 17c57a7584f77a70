"""Reliability diagrams (DeGroot and Fienberg, 1983) above their confidence histograms."""

import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from shiftbench.figures import canvas
from shiftbench.figures.chosen import Chosen
from shiftbench.figures.style import GREY, Look
from shiftbench.metrics import calibration
from shiftbench.metrics.outcomes import Outcomes

PLAIN, SHIFTED = Look("#0072B2", "o"), Look(canvas.INK, ".")

Panel = tuple[Look, Outcomes, Outcomes | None]
"""A style, the outcomes to draw in it, and optionally shifted outcomes to draw over them."""


def reliability(panels: Mapping[str, Outcomes]) -> Figure:
    """A diagram for each of the named, labelled sets of outcomes."""
    return _diagrams({name: (PLAIN, outcomes, None) for name, outcomes in panels.items()})


def reliability_by_method(
    results: pd.DataFrame, results_dir: str | Path, shifted: str | None = None
) -> Figure:
    """A diagram for each contender, clean and on a set such as `rotation 60°`."""
    chosen = Chosen.of(results, results_dir)
    sets = chosen.labelled(shifted)
    clean = chosen.outcomes(sets[0])
    other = chosen.outcomes(sets[1]) if len(sets) > 1 else {}
    figure = _diagrams({x: (chosen.styles[x], clean[x], other.get(x)) for x in clean})
    canvas.contrast_legend(figure, sets)
    return figure


def _diagrams(panels: Mapping[str, Panel]) -> Figure:
    rows, columns = canvas.wrapped(len(panels), 6)
    side = float(np.clip(canvas.MIN_WIDTH / columns, 1.8, 3.2))
    figure, grid = canvas.panels(
        2 * rows, columns, (side, 0.75 * side), height_ratios=(3, 1) * rows
    )
    most = max(len(x.doubt) for _, *sets in panels.values() for x in sets if x is not None)
    pairs = list(zip(grid[::2].flat, grid[1::2].flat, strict=True))
    for place, (name, (look, clean, shifted)) in enumerate(panels.items()):
        above, below = pairs[place]
        errors = [_draw_diagram(above, clean, look)]
        if shifted is not None:
            errors.append(_draw_diagram(above, shifted, SHIFTED))
        edges = np.linspace(0, 1, calibration.BINS + 1)
        other = None if shifted is None else _counts(shifted)
        canvas.contrasted(below, edges, _counts(clean), other, look.colour)
        canvas.plain_ticks(below.yaxis, 100 ** np.arange(1 + int(np.log10(most) / 2)))
        above.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=0.8, zorder=1)
        above.set(xlim=(0, 1), ylim=(0, 1), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
        below.set(xlim=(0, 1), ylim=(0.7, 1.5 * most), xticks=(0, 0.5, 1))
        first = place % columns == 0
        above.tick_params(labelbottom=False, labelleft=first)
        below.tick_params(labelleft=first)
        title = textwrap.fill(name, int(11 * side))
        title += "\nECE " + " → ".join(f"{error:.3f}" for error in errors)
        canvas.label(above, title=title, y="accuracy (95% CI)" if first else "")
        last = place >= len(panels) - columns
        canvas.label(below, x="confidence" if last else "", y="examples" if first else "")
    for axes in np.ravel(pairs[len(panels) :]):
        axes.remove()
    figure.align_ylabels()
    return figure


def _draw_diagram(axes: Axes, outcomes: Outcomes, look: Look) -> float:
    """Draw each bin's accuracy with its 95% Clopper-Pearson interval, and return the ECE."""
    bins = calibration.equal_width(outcomes.confidence, outcomes.correct)
    sizes = np.round(bins.share * len(outcomes.correct))
    hits = np.round(bins.accuracy * sizes)
    low = np.nan_to_num(special.betaincinv(hits, sizes - hits + 1, 0.025), nan=0)
    high = np.nan_to_num(special.betaincinv(hits + 1, sizes - hits, 0.975), nan=1)
    axes.vlines(bins.confidence, low, high, color=look.colour, alpha=0.3, linewidth=0.8)
    axes.plot(bins.confidence, bins.accuracy, **look.line(4.5), clip_on=False)
    return calibration.ece(bins)


def _counts(outcomes: Outcomes) -> np.ndarray:
    return np.bincount(calibration.width_index(outcomes.confidence), minlength=calibration.BINS)
