"""What the results say, in sentences. A difference is claimed only where its interval backs it."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from shiftbench.comparison.paired import direction
from shiftbench.comparison.table import Comparison, comparisons
from shiftbench.figures import canvas
from shiftbench.report.gaps import Gap

SUMMARY_METRICS = ("accuracy", "auc", "rmse", "nll", "brier", "crps", "ece", "ood_auroc")
MAX_NAMED = 4


@dataclasses.dataclass(frozen=True)
class Finding:
    dataset: str
    topic: str
    sentences: tuple[str, ...]


def summaries(results: pd.DataFrame) -> list[Comparison]:
    """The headline metrics that the results have, on clean, all shifted and each OOD set."""
    metrics = [name for name in SUMMARY_METRICS if name in results and results[name].notna().any()]
    return comparisons(results, metrics, by="all")


def findings(results: pd.DataFrame) -> list[Finding]:
    """For each data set in the table of `load_results`."""
    return [of_summary(summary) for summary in summaries(results)]


def of_summary(summary: Comparison) -> Finding:
    metric = summary.grid.metric
    lines = np.flatnonzero(summary.estimate.seeds.any(axis=1)).tolist()
    sentences = [_leader(summary, line) for line in lines]
    sentences += _under_shift(summary)
    if metric == "ece" and "ece_floor" in summary.grid.rows:
        sentences += _against_the_floor(summary)
    return Finding(summary.grid.dataset, canvas.metric_name(metric), tuple(sentences))


def _leader(summary: Comparison, line: int) -> str:
    grid, better = summary.grid, direction(summary.grid.metric)
    names, values = grid.contenders.name.to_numpy(), grid.values[line]
    present = np.flatnonzero(summary.estimate.seeds[line])
    first, *rest = present[np.argsort(-better * summary.estimate.mean[line, present], stable=True)]
    where, figure = _place(grid.lines.iloc[line]), Gap.of(values[first])
    if not rest:
        return f"{where}, {names[first]} scores {figure}{' with one seed' * (figure.seeds == 1)}."
    opening = f"{where}, {names[first]} has the {'highest' if better > 0 else 'lowest'} mean"
    if figure.seeds == 1:
        return f"{opening} ({figure}), but with one seed that may be chance."
    leads = {x: Gap.between(better * values[first], better * values[x]) for x in rest}
    if level := [names[x] for x, lead in leads.items() if lead.sign <= 0]:
        others = "any other" if len(level) == len(rest) > 1 else _listed(level)
        return f"{opening} ({figure}), but the seeds cannot tell it from {others}."
    return (
        f"{where}, {names[first]} is best ({figure}), "
        f"ahead of {names[rest[0]]} by {leads[rest[0]]}."
    )


def _under_shift(summary: Comparison) -> Iterator[str]:
    grid = summary.grid
    clean, shifted = (
        grid.values[grid.lines["shift"] == "clean"],
        grid.values[grid.lines.severity < 0],
    )
    if len(clean) == len(shifted) == 1:
        changes = [x for x in map(Gap.between, shifted[0], clean[0]) if x.seeds]
        judged = [x for x in changes if x.seeds > 1]
        which = " with several seeds" * (len(judged) < len(changes))
        for sign, verb in ((-1, "worse"), (1, "better")):
            if count := sum(x.sign * direction(grid.metric) == sign for x in judged):
                yield f"Shift clearly makes it {verb} for {_share(count, len(judged))}{which}."


def _against_the_floor(summary: Comparison) -> Iterator[str]:
    grid = summary.grid
    for line in np.flatnonzero(grid.lines["shift"] == "clean"):
        floors = grid.of("ece_floor")[line]
        gaps = dict(
            zip(grid.contenders.name, map(Gap.between, grid.values[line], floors), strict=True)
        )
        if any(gap.seeds for gap in gaps.values()):
            yield (
                "On clean data even a perfectly calibrated model would score about "
                f"{np.nanmean(floors):.3f}, the noise floor."
            )
        if above := [name for name, gap in gaps.items() if gap.sign > 0]:
            yield f"Clearly above their own floor, and so miscalibrated: {_listed(above)}."
        elif any(gap.seeds > 1 for gap in gaps.values()):
            yield "No method is shown to be above its floor."


def _place(line: pd.Series) -> str:
    if line.severity < 0:
        return f"Averaged over {line.sets} shifted sets" if line.sets > 1 else "On the shifted set"
    return "On clean data" if line["name"] == "clean" else f"On {line['name']}"


def _share(count: int, total: int) -> str:
    if count == total:
        return "every method" if total > 1 else "the one method"
    return f"{count} of the {total} methods"


def _listed(names: Sequence[str]) -> str:
    if len(names) > MAX_NAMED:
        names = [*names[: MAX_NAMED - 1], f"{len(names) - MAX_NAMED + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
