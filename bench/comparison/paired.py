"""Which contenders are best, and by how much one differs from another."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from shiftbench.comparison import intervals
from shiftbench.comparison.grid import Grid
from shiftbench.comparison.intervals import Estimate
from shiftbench.core.errors import InputError, unknown
from shiftbench.metrics.table import NEITHER
from shiftbench.store.runs import run_folder

PER_EXAMPLE = ("accuracy", "nll", "brier")


class Ranking(NamedTuple):
    """[line, contender]. `order` lists each line's contenders from the best mean down.

    `lead` is how much better the first of them is than each contender. `best` marks it and those
    whose interval of that lead holds 0, but none with one seed, and none if the first has one seed.
    """

    order: np.ndarray
    lead: Estimate
    best: np.ndarray


def ranking(grid: Grid) -> Ranking:
    """Leads are paired by seed, or unpaired where fewer than two seeds are shared."""
    direction, own = grid.metric.direction, grid.estimate
    merit = np.nan_to_num(direction * own.mean, nan=-np.inf, neginf=-1e308)
    order = np.argsort(-merit, axis=1, stable=True)
    first = np.arange(len(order))[:, None], order[:, :1]
    with np.errstate(invalid="ignore"):
        paired = intervals.paired(direction * grid.values[first], direction * grid.values)
        unpaired = Estimate(
            direction * (own.mean[first] - own.mean),
            np.hypot(own.margin[first], own.margin),
            np.hypot(own.standard_error[first], own.standard_error),
            np.minimum(own.seeds[first], own.seeds),
        )
    lead = Estimate(*np.where(paired.seeds > 1, paired, unpaired))
    has_rivals = (own.seeds > 0).sum(axis=1, keepdims=True) > 1
    best = (np.abs(lead.mean) <= lead.margin) & has_rivals & (direction != NEITHER)
    return Ranking(order, lead, best)


def has_contender(grid: Grid, name: str) -> bool:
    return name in {*grid.contenders.name, *grid.contenders.method}


def find_contender(grid: Grid, name: str) -> int:
    """The index of a contender, given its whole name or a method that has no other contender."""
    contenders = grid.contenders
    for column in (contenders.name, contenders.method):
        if len(found := np.flatnonzero(column == name)) == 1:
            return int(found[0])
    if len(found):
        raise InputError(f"'{name}' could be any of: {', '.join(contenders.name[found])}.")
    raise unknown(f"method with {grid.metric.name} on {grid.dataset},", name, contenders.name)


def differences(
    grid: Grid, reference: int, results_dir: Path | None, *, skill: bool = False
) -> tuple[Estimate, np.ndarray]:
    """Each contender minus the reference, paired by seed; with `skill`, 1 minus their ratio.

    For accuracy, NLL and Brier, the run folders under `results_dir` pair the test examples too.
    Returns the estimates [line, contender], and a mask of those whose examples were paired.
    """
    contrast = _skill if skill else np.subtract
    with np.errstate(invalid="ignore", divide="ignore"):
        base = np.where(np.isnan(grid.values), np.nan, grid.values[:, [reference]])
        estimate = intervals.over_seeds(contrast(np.where(np.isnan(base), base, grid.values), base))
    by_example = np.zeros(estimate.mean.shape, bool)
    if results_dir is None or grid.quartiles or grid.metric.name not in PER_EXAMPLE:
        return estimate, by_example

    for line, rows in grid.rows.groupby("line"):
        draws = functools.cache(functools.partial(_draws, rows, grid.metric.name, results_dir))
        for contender in np.flatnonzero(np.isfinite(estimate.mean[line])):
            seeds = np.flatnonzero(~np.isnan(base[line, contender]))
            runs = [draws(who, seed) for who in (contender, reference) for seed in seeds]
            if all(np.array_equal(labels, runs[0][1]) for _, labels in runs):
                own, other = np.array([values for values, _ in runs]).reshape(2, -1)
                contrasts = contrast(own, other).reshape(len(seeds), -1)
                refined = intervals.over_seeds_and_examples(contrasts)
                for array, value in zip(estimate, refined, strict=True):
                    array[line, contender] = value
                by_example[line, contender] = True
    return estimate, by_example


def _skill(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Values whose mean is 1 − mean(own) / mean(other), and whose spread is that ratio's."""
    own_mean, other_mean = (intervals.over_seeds(x).mean[..., None] for x in (own, other))
    ratio = own_mean / other_mean
    return 1 - ratio - (own - ratio * other) / other_mean


def _draws(
    rows: pd.DataFrame, metric: str, results_dir: Path, contender: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """One run's value on each example, averaged over the line's sets, and the examples' labels.

    Sets with identical labels are taken to show the same examples, which then count once.
    """
    rows = rows[(rows.contender == contender) & (rows.seed_index == seed)]
    totals: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}
    for row in rows.sort_values("set").itertuples():
        arrays = run_folder(results_dir, row.run).examples(row.test_set)
        labels = arrays["labels"].astype(np.float64)
        values = arrays["predicted"] == labels if metric == "accuracy" else arrays[metric]
        so_far, _ = totals.get(labels.tobytes(), (np.zeros(len(labels)), labels))
        totals[labels.tobytes()] = so_far + values, labels
    count = sum(len(labels) for _, labels in totals.values())
    scaled = [total * count / (len(total) * len(rows)) for total, _ in totals.values()]
    return np.concatenate(scaled), np.concatenate([labels for _, labels in totals.values()])
