"""Reliability diagrams (DeGroot and Fienberg, 1983) above their confidence histograms."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from shiftbench.metrics import calibration
from shiftbench.metrics.outcomes import Outcomes

BLUE, GREY = "#0072B2", "#808080"


def reliability(panels: Mapping[str, Outcomes]) -> Figure:
    """A column for each of the named, labelled sets of outcomes."""
    figure = Figure(figsize=(0.5 + 3.2 * len(panels), 4.8), layout="constrained")
    grid = figure.subplots(
        2, len(panels), sharex=True, sharey="row", height_ratios=(3, 1), squeeze=False
    )
    for (title, outcomes), above, below in zip(panels.items(), *grid, strict=True):
        draw_reliability(above, below, outcomes, BLUE)
        above.set_title(title, parse_math=False)
        below.set_xlabel("confidence")
    grid[0, 0].set_ylabel("accuracy, with 95% interval")
    grid[1, 0].set_ylabel("examples")
    return figure


def draw_reliability(above: Axes, below: Axes, outcomes: Outcomes, colour: str) -> None:
    """Each bin has a Clopper-Pearson interval, so that thin bins look as unsure as they are."""
    bins = calibration.equal_width(outcomes.confidence, outcomes.correct)
    sizes = np.round(bins.share * len(outcomes.correct))
    hits = np.round(bins.accuracy * sizes)
    low = np.nan_to_num(special.betaincinv(hits, sizes - hits + 1, 0.025), nan=0)
    high = np.nan_to_num(special.betaincinv(hits + 1, sizes - hits, 0.975), nan=1)

    above.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    above.vlines(bins.confidence, low, high, color=colour, alpha=0.35)
    above.plot(bins.confidence, bins.accuracy, "o-", color=colour, markersize=4, clip_on=False)
    above.text(0.04, 0.96, f"ECE {calibration.ece(bins):.4f}", va="top", transform=above.transAxes)
    above.set(xlim=(0, 1), ylim=(0, 1))

    left = (
        np.ceil((bins.confidence - calibration.EDGE) * calibration.BINS).clip(min=1) - 1
    ) / calibration.BINS
    below.bar(left, sizes, 1 / calibration.BINS, align="edge", color=colour, alpha=0.7, log=True)
    below.set_ylim(0.7, 1.5 * len(outcomes.correct))
    for axes in (above, below):
        axes.spines[["top", "right"]].set_visible(False)
