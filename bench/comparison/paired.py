"""Which contenders are best, and by how much one differs from another."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from shiftbench.comparison import intervals
from shiftbench.comparison.grid import Grid
from shiftbench.comparison.intervals import Estimate
from shiftbench.core.errors import InputError, unknown
from shiftbench.store.runs import run_folder

HIGHER_IS_BETTER = r"accuracy|auc|.*(auroc|aupr).*|brier_(skill|resolution)"
LOWER_IS_BETTER = (
    r"(val_)?nll|brier(_per_class|_reliability)?|ece(?!_floor).*|mce|aurc|.*fpr95.*|rmse|crps"
    r"|quantile_error|.*_seconds"
)
PER_EXAMPLE = ("accuracy", "nll", "brier")


def direction(metric: str) -> int:
    """1 where higher is better, -1 where lower is, and 0 where neither is, as for entropy."""
    return bool(re.fullmatch(HIGHER_IS_BETTER, metric)) - bool(
        re.fullmatch(LOWER_IS_BETTER, metric)
    )


def among_the_best(grid: Grid) -> np.ndarray:
    """[line, contender]: the best mean, and those whose paired interval over seeds reaches it.

    One seed is never among them, and a line whose best has one seed has none.
    """
    estimate = intervals.over_seeds(grid.values)
    merit = np.nan_to_num(direction(grid.metric) * estimate.mean, nan=-np.inf, neginf=-1e308)
    lines, best = np.arange(len(merit)), merit.argmax(axis=1)
    with np.errstate(invalid="ignore"):
        gap = intervals.over_seeds(grid.values - grid.values[lines, best][:, None])
        unpaired = np.hypot(estimate.margin, estimate.margin[lines, best][:, None])
        distance = np.where(
            gap.seeds > 1, gap.mean, estimate.mean - estimate.mean[lines, best][:, None]
        )
    told_apart = ~(np.abs(distance) <= np.where(gap.seeds > 1, gap.margin, unpaired))
    judged = (estimate.seeds[lines, best] > 1) & ((estimate.seeds > 0).sum(axis=1) > 1)
    return ~told_apart & (estimate.seeds > 1) & judged[:, None] & bool(direction(grid.metric))


def has_contender(grid: Grid, name: str) -> bool:
    return name in {*grid.contenders.name, *grid.contenders.method}


def find_contender(grid: Grid, name: str) -> int:
    """By its whole name, or by its method where that has one contender."""
    contenders = grid.contenders
    for column in (contenders.name, contenders.method):
        if len(found := np.flatnonzero(column == name)) == 1:
            return int(found[0])
    if len(found):
        raise InputError(f"'{name}' could be any of: {', '.join(contenders.name[found])}.")
    raise unknown(f"method with {grid.metric} on {grid.dataset},", name, contenders.name)


class Difference(NamedTuple):
    """[line, contender]. `by_example` says where the interval counts test examples too."""

    estimate: Estimate
    by_example: np.ndarray


def differences(
    grid: Grid, reference: int, results_dir: Path | None, *, skill: bool = False
) -> Difference:
    """Each contender minus the reference, paired by seed; with `skill`, 1 minus their ratio.

    For accuracy, NLL and Brier, the run folders under `results_dir` pair the test examples too.
    """
    contrast = _skill if skill else np.subtract
    with np.errstate(invalid="ignore", divide="ignore"):
        base = np.where(np.isnan(grid.values), np.nan, grid.values[:, [reference]])
        estimate = intervals.over_seeds(contrast(np.where(np.isnan(base), base, grid.values), base))
    by_example = np.zeros(estimate.mean.shape, bool)
    if results_dir is None or grid.quartiles or grid.metric not in PER_EXAMPLE:
        return Difference(estimate, by_example)

    for line, rows in grid.rows.groupby("line"):
        draws = functools.cache(functools.partial(_draws, rows, grid.metric, results_dir))
        for contender in np.flatnonzero(np.isfinite(estimate.mean[line])):
            seeds = np.flatnonzero(~np.isnan(base[line, contender]))
            runs = [draws(who, seed) for who in (contender, reference) for seed in seeds]
            if all(np.array_equal(labels, runs[0][1]) for _, labels in runs):
                own, other = np.array([values for values, _ in runs]).reshape(2, -1)
                paired = contrast(own, other).reshape(len(seeds), -1)
                for whole, part in zip(
                    estimate, intervals.over_seeds_and_examples(paired), strict=True
                ):
                    whole[line, contender] = part
                by_example[line, contender] = True
    return Difference(estimate, by_example)


def _skill(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Values whose mean is 1 − mean(own) / mean(other), and whose spread is that ratio's."""
    own_mean, other_mean = (intervals.over_seeds(x).mean[..., None] for x in (own, other))
    ratio = own_mean / other_mean
    return 1 - ratio - (own - ratio * other) / other_mean


def _draws(
    rows: pd.DataFrame, metric: str, results_dir: Path, contender: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """One run's value on each example, averaged over the line's sets, and the examples' labels.

    Sets with the same labels in the same order are of the same examples, so each is one draw.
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
