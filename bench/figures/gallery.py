"""The figures that a table of results can fill, with their captions."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from shiftbench.comparison.grid import CONTENDER
from shiftbench.core.set_kinds import SetKind
from shiftbench.figures import confidence, cost, pictures, quantiles, severity
from shiftbench.figures.chosen import Chosen
from shiftbench.figures.reliability import reliability_by_method
from shiftbench.metrics.table import METRICS
from shiftbench.store.results import metric_table, present

Draft = tuple[str, str, str, Callable[[], Figure]]
"""An Entry without its data set: the suffix of its name, its title, caption and `draw`."""


@dataclasses.dataclass(frozen=True)
class Entry:
    """`name` is unique, and safe as a file's stem. The other texts are plain, not escaped."""

    name: str
    dataset: str
    title: str
    caption: str
    draw: Callable[[], Figure]


def gallery(results: pd.DataFrame, results_dir: Path | None) -> list[Entry]:
    """List the figures for these results; without `results_dir`, those that need no run folder."""
    entries: dict[str, Entry] = {}
    for dataset, rows in results.groupby("dataset"):
        drafts = [*_of_shifts(rows), *_of_run_folders(rows, results_dir), *_of_costs(rows)]
        for ending, title, caption, draw in drafts:
            name = "-".join(re.sub(r"[^a-z0-9_]+", "_", x.lower())[:50] for x in (dataset, ending))
            if name in entries:
                name += f"-{len(entries)}"
            entries[name] = Entry(name, dataset, title, caption, draw)
    return list(entries.values())


def _of_shifts(rows: pd.DataFrame) -> Iterator[Draft]:
    shifted, table = rows[rows.severity > 0], metric_table(rows)
    metrics = ["accuracy", "brier", "ece", "rmse", "crps", "coverage_90"]
    metrics += [name for name, info in table.items() if info.headline and name not in METRICS]
    for metric in present(shifted, metrics):
        title = table[metric].label
        title = f"{title[0].upper()}{title[1:]} under shift"
        caption = f"{title}; 0 is the clean test set. {_seeds(rows, 'Bands')}"
        draw = partial(severity.against_severity, rows, metric)
        yield f"{metric}_by_severity", title, caption, draw
    for suite in severity.suites(shifted):
        if metrics := present(shifted[shifted.suite == suite], ["accuracy", "ece"]):
            caption = (
                f"Each box spans the quartiles over the shifts of {suite} that all methods shown "
                f"were tested on. The marker is the median; whiskers reach the least and the "
                f"most. {_seeds(rows)}"
            )
            draw = partial(severity.boxes, rows, suite, metrics)
            yield f"boxes_{suite}", f"Spread over {suite}", caption, draw


def _of_run_folders(rows: pd.DataFrame, results_dir: Path | None) -> Iterator[Draft]:
    """The figures that read per-example files, if all of those files are there."""
    metrics = present(rows, ["accuracy", "rmse"])
    if results_dir is None or not metrics or not present(rows, ["examples"]):
        return
    chosen, metric = Chosen.of(rows, results_dir), metrics[0]
    clean, shifted = chosen.first(SetKind.CLEAN), chosen.shifted(metric)
    ood = chosen.first(SetKind.OOD) if metric == "accuracy" else None
    needed = chosen.rows[chosen.rows.set_name.isin([clean, shifted, ood])]
    if not clean or not all(chosen.file(x.run, x.test_set).exists() for x in needed.itertuples()):
        return
    where = "on the clean test set"
    if shifted:
        where += f" and on {shifted}, the shifted set of median {METRICS[metric].label}"
    drafts = _of_classes if metric == "accuracy" else _of_residuals
    yield from drafts(rows, chosen, where)


def _of_classes(rows: pd.DataFrame, chosen: Chosen, where: str) -> Iterator[Draft]:
    runs, results_dir = _runs(chosen.rows), chosen.results_dir
    if chosen.contenders > len(chosen.styles):
        runs += f" Only the first {len(chosen.styles)} of {chosen.contenders} methods are shown."
    yield (
        "reliability",
        "Reliability",
        f"Accuracy against confidence in 15 bins {where}, above the number of examples in each "
        f"bin. Below the diagonal is overconfident. Bars are 95% Clopper-Pearson intervals. {runs}",
        partial(reliability_by_method, rows, results_dir),
    )
    yield (
        "threshold",
        "Accuracy above a confidence threshold",
        f"The examples with at least a given confidence, {where}. Their accuracy is drawn while "
        f"{confidence.MIN_KEPT} or more remain. {runs}",
        partial(confidence.against_threshold, rows, results_dir),
    )
    yield (
        "risk_coverage",
        "Risk against coverage",
        f"The error rate when only the most confident examples are answered, {where}. {runs}",
        partial(confidence.risk_against_coverage, rows, results_dir),
    )
    ood, on_clean = chosen.first(SetKind.OOD), chosen.rows.set_name == chosen.first(SetKind.CLEAN)
    outside = chosen.rows[chosen.rows.set_name == ood]
    outside = outside[outside.name.isin(chosen.rows.name[on_clean])]
    for score in present(outside, ["entropy", "mutual_information"]):
        if (outside[score] > 0).any():
            name = METRICS[score].label.capitalize()
            caption = (
                f"{name} on the clean test set and on {ood}, for the methods that have it. The "
                f"less the two overlap, the better it detects unfamiliar inputs. {runs}"
            )
            draw = partial(confidence.uncertainty_histograms, rows, results_dir, score)
            yield score, f"{name}, in and out of distribution", caption, draw
    if len(shown := pictures.with_pictures(chosen)):
        caption = (
            f"The clean test images that {len(shown)} of {chosen.contenders} methods get wrong "
            "with most confidence: the predicted class, its probability, and the label. "
            f"{_runs(shown)}"
        )
        draw = partial(pictures.confident_mistakes, rows, results_dir)
        yield "mistakes", "The most confident mistakes", caption, draw


def _of_residuals(rows: pd.DataFrame, chosen: Chosen, where: str) -> Iterator[Draft]:
    yield (
        "quantiles",
        "Calibration curves",
        f"The share of targets below each predicted quantile, {where}. The diagonal is "
        f"calibrated. {_runs(chosen.rows)}",
        partial(quantiles.quantiles_by_method, rows, chosen.results_dir),
    )
    yield (
        "intervals",
        "Interval coverage",
        f"The share of targets inside each central interval, {where}. Below the diagonal is "
        f"overconfident. {_runs(chosen.rows)}",
        partial(quantiles.coverage_by_method, rows, chosen.results_dir),
    )


def _of_costs(rows: pd.DataFrame) -> Iterator[Draft]:
    where = "on the clean test set"
    if (rows.severity > 0).any():
        where += " and, for the runs that have them all, averaged over the shifted sets"
    timed = rows[rows.nll.notna() & (rows[list(cost.COSTS)] > 0).any(axis=1)]
    if len(timed):
        devices = ", ".join(sorted(set(timed.device) - {""})) or "an unknown device"
        caption = (
            f"NLL against cost, {where}. Times leave out compilation, and predictions were made "
            f"on {devices}. {_seeds(timed, 'Bars')}"
        )
        yield "cost", "Quality against cost", caption, partial(cost.against_cost, rows)
    sized = cost.ensembles(rows)
    if metrics := present(sized, ["accuracy", "rmse", "nll", "ece"]):
        caption = (
            f"Ensembles that differ only in size, {where}. A single network is size 1. "
            f"{_seeds(sized, 'Bands')}"
        )
        draw = partial(cost.against_ensemble_size, rows, metrics)
        yield "ensemble_size", "Quality against ensemble size", caption, draw


def _seeds(rows: pd.DataFrame, marks: str = "") -> str:
    """Say how many seeds are averaged and, where `marks` show intervals, what those are."""
    cells = rows.groupby([*CONTENDER, "passes", "shift", "severity"], dropna=False)
    low, high = cells.seed.nunique().agg(["min", "max"])
    if high == 1:
        return "One seed of each method, so there are no intervals."
    text = f"Means over {high if low == high else f'{low} to {high}'} seeds."
    if marks:
        text += f" {marks} are Student's 95% intervals over seeds, and may run past the axes."
    return text


def _runs(rows: pd.DataFrame) -> str:
    seeds = " or ".join(map(str, sorted(rows.seed.unique())))
    return f"One run of each method, with seed {seeds}."
