"""Calibration of regression: predicted quantiles (Kuleshov et al., 2018) and central intervals."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shiftbench.core.set_kinds import SetKind
from shiftbench.figures import canvas
from shiftbench.figures.chosen import Chosen
from shiftbench.figures.reliability import PLAIN
from shiftbench.figures.style import GREY, Look
from shiftbench.metrics.regression import LEVELS, Residuals

QUANTILE_AXES = {"x": "predicted quantile", "y": "share of targets below it"}
INTERVAL_AXES = {"x": "central interval", "y": "share of targets inside it"}


def quantile_curves(panels: Mapping[str, Residuals]) -> Figure:
    """A calibration curve for each of the named, labelled sets."""
    figure, shown = _squares(len(panels))
    for axes, (name, residuals) in zip(shown, panels.items(), strict=True):
        _draw(axes, residuals.below_quantiles(), PLAIN)
        canvas.label(axes, title=f"{name}\nquantile error {residuals.quantile_error():.3f}")
    canvas.label_edges(shown, **QUANTILE_AXES)
    return figure


def quantiles_by_method(results: pd.DataFrame, results_dir: str | Path) -> Figure:
    """Each contender's calibration curve, on the clean set and a shifted one."""
    return _by_method(Chosen.of(results, results_dir), Residuals.below_quantiles, QUANTILE_AXES)


def coverage_by_method(results: pd.DataFrame, results_dir: str | Path) -> Figure:
    """How often each contender's central intervals hold the target, on the same two sets."""
    return _by_method(Chosen.of(results, results_dir), _coverages, INTERVAL_AXES)


def _coverages(residuals: Residuals) -> np.ndarray:
    return np.array([residuals.coverage(level) for level in LEVELS])


def _by_method(
    chosen: Chosen, curve: Callable[[Residuals], np.ndarray], labels: dict[str, str]
) -> Figure:
    sets = [name for name in (chosen.first(SetKind.CLEAN), chosen.shifted("rmse")) if name]
    figure, shown = _squares(len(sets))
    for axes, name in zip(shown, sets, strict=True):
        for row in chosen.on(name).itertuples():
            residuals = Residuals.from_arrays(chosen.arrays(row.run, row.test_set))
            _draw(axes, curve(residuals), chosen.styles[row.name])
        canvas.label(axes, title=name)
    canvas.label_edges(shown, **labels)
    canvas.legend(figure, chosen.styles)
    return figure


def _squares(count: int) -> tuple[Figure, list[Axes]]:
    figure, shown = canvas.tiles(count, 4, (2.8, 2.8))
    for axes in shown:
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=0.8)
        axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    return figure, shown


def _draw(axes: Axes, shares: np.ndarray, look: Look) -> None:
    axes.plot(LEVELS, shares, **look.line(), markevery=slice(9, None, 10))
