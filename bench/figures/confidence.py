"""Whether confidence can be trusted, example by example. One seed of each contender is shown."""

import textwrap
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shiftbench.core.errors import InputError
from shiftbench.core.set_kinds import CLEAN, SetKind
from shiftbench.figures import canvas
from shiftbench.figures.chosen import Chosen
from shiftbench.metrics.calibration import EDGE
from shiftbench.metrics.outcomes import Outcomes
from shiftbench.metrics.selection import risk_coverage
from shiftbench.metrics.table import describe

THRESHOLDS = np.arange(100) / 100
MIN_KEPT = 20
POINTS, BINS = 200, 25


def against_threshold(
    results: pd.DataFrame, results_dir: str | Path, shifted: str | None = None
) -> Figure:
    """Accuracy and count of the examples with at least a given confidence.

    Accuracy is left out where fewer than 20 remain. `shifted` names a set, such as `rotation 60°`.
    """

    def curves(outcomes: Outcomes) -> tuple[np.ndarray, ...]:
        kept, hits = (
            len(x) - np.searchsorted(np.sort(x), THRESHOLDS - EDGE)
            for x in (outcomes.confidence, outcomes.confidence[outcomes.correct])
        )
        return THRESHOLDS, hits / np.where(kept < MIN_KEPT, np.nan, kept), kept

    names = ("confidence threshold", "accuracy of those kept ↑", "examples kept")
    return _curves(Chosen.of(results, results_dir), shifted, curves, names)


def risk_against_coverage(
    results: pd.DataFrame, results_dir: str | Path, shifted: str | None = None
) -> Figure:
    """The error rate among the most confident examples, at up to 200 shares of them."""

    def curves(outcomes: Outcomes) -> tuple[np.ndarray, ...]:
        coverage, risk = risk_coverage(outcomes)
        shown = np.unique((np.arange(1, POINTS + 1) * len(risk) - 1) // POINTS)
        return coverage[shown], risk[shown]

    names = ("coverage: share answered", "risk: error rate ↓")
    return _curves(Chosen.of(results, results_dir), shifted, curves, names)


def _curves(
    chosen: Chosen,
    shifted: str | None,
    curves: Callable[[Outcomes], tuple[np.ndarray, ...]],
    names: tuple[str, ...],
) -> Figure:
    """A column for each set. `curves` gives x and a y for each row, and `names` their labels."""
    sets = chosen.labelled(shifted)
    figure, panels = canvas.panels(len(names) - 1, len(sets), (3.2, 2.3), sharex=True)
    for column, set_name in zip(panels.T, sets, strict=True):
        for place, (name, outcomes) in enumerate(chosen.outcomes(set_name).items()):
            x, *heights = curves(outcomes)
            step = max(1, len(x) // 5)
            marked = slice(place * step // len(chosen.styles), None, step)
            for axes, y in zip(column, heights, strict=True):
                axes.plot(x, y, **chosen.styles[name].line(), markevery=marked)
        for axes, y_name in zip(column, names[1:], strict=True):
            title = set_name if axes is column[0] else ""
            canvas.label(axes, title=title, x=names[0] if axes is column[-1] else "", y=y_name)
            axes.set_xlim(0, 1)
    canvas.legend(figure, chosen.styles)
    return figure


def uncertainty_histograms(
    results: pd.DataFrame, results_dir: str | Path, score: str = "entropy", ood: str | None = None
) -> Figure:
    """A score on the clean set and on `ood`, for each contender whose score is not always 0."""
    chosen = Chosen.of(results, results_dir)
    sets = chosen.first(SetKind.CLEAN) or CLEAN, ood or chosen.first(SetKind.OOD) or "ood"
    inside, outside = (
        {name: x.scores[score] for name, x in chosen.outcomes(each).items() if score in x.scores}
        for each in sets
    )
    pairs = {x: (inside[x], outside[x]) for x in inside if x in outside and outside[x].any()}
    if not pairs:
        raise InputError(f"No run has {score} on both {sets[0]} and {sets[1]}.")
    values = np.concatenate([x for pair in pairs.values() for x in pair])
    edges = np.histogram_bin_edges(values, BINS, (min(values.min(), 0), values.max()))
    figure, panels = canvas.tiles(len(pairs), 5, (1.9, 1.7), sharex=True, sharey=True)
    for axes, (name, pair) in zip(panels, pairs.items(), strict=True):
        clean, other = (100 * np.histogram(x, edges)[0] / len(x) for x in pair)
        canvas.contrasted(axes, edges, clean, other, chosen.styles[name].colour)
        canvas.plain_ticks(axes.yaxis, (0.1, 1, 10, 100))
        axes.set(ylim=(0.03, 120), xlim=edges[[0, -1]])
        canvas.label(axes, title=textwrap.fill(name, 21))
        axes.tick_params(labelbottom=True)
    unit = " (nats)" if score in ("entropy", "expected_entropy", "mutual_information") else ""
    canvas.label_edges(panels, x=describe(score).label + unit, y="% of examples")
    canvas.contrast_legend(figure, sets)
    return figure
