"""What the results say, in sentences. A difference is claimed only where its interval backs it."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from shiftbench.comparison.grid import POOLED, Grid
from shiftbench.comparison.intervals import paired
from shiftbench.comparison.paired import ranking
from shiftbench.comparison.table import Comparison, comparisons
from shiftbench.core.set_kinds import CLEAN, SetKind
from shiftbench.metrics.table import HIGHER, NEITHER, shown_by
from shiftbench.store.results import metric_table, present

MAX_NAMED = 4


@dataclasses.dataclass(frozen=True)
class Finding:
    dataset: str
    topic: str
    sentences: tuple[str, ...]


def summaries(results: pd.DataFrame) -> list[Comparison]:
    """The headline metrics that have a direction, on clean, all shifted and each OOD set."""
    table = metric_table(results)
    metrics = [name for name in shown_by("report", table) if table[name].direction != NEITHER]
    return comparisons(results, present(results, metrics), by="all")


def findings(results: pd.DataFrame) -> list[Finding]:
    """A finding for each data set and headline metric in the table of `load_results`."""
    return [of_summary(summary) for summary in summaries(results)]


def of_summary(summary: Comparison) -> Finding:
    grid = summary.grid
    lines = np.flatnonzero(grid.estimate.seeds.any(axis=1)).tolist()
    sentences = [f"{_place(grid.lines.iloc[line])}, {_leader(grid, line)}." for line in lines]
    sentences += _under_shift(grid)
    if grid.metric.name == "ece" and "ece_floor" in grid.rows:
        sentences += _against_the_floor(grid)
    return Finding(grid.dataset, grid.metric.label, tuple(sentences))


def _leader(grid: Grid, line: int) -> str:
    """Say who has the best mean on a line, and whether the lead is established."""
    order, lead, _ = ranking(grid)
    names, seeds = grid.contenders.name, grid.estimate.seeds[line]
    first, *rest = (x for x in order[line] if seeds[x])
    score = grid.estimate.at(line, first).text()
    if not rest:
        return f"{names[first]} scores {score}" + (" with one seed" if seeds[first] == 1 else "")
    extreme = "highest" if grid.metric.direction == HIGHER else "lowest"
    opening = f"{names[first]} has the {extreme} mean ({score})"
    if seeds[first] == 1:
        return f"{opening}, but with one seed that may be chance"
    if level := [names[x] for x in rest if lead.at(line, x).sign <= 0]:
        others = "any other" if len(level) == len(rest) > 1 else _listed(level)
        return f"{opening}, but the seeds cannot tell it from {others}"
    margin = lead.at(line, rest[0]).text()
    return f"{names[first]} is best ({score}), ahead of {names[rest[0]]} by {margin}"


def _under_shift(grid: Grid) -> Iterator[str]:
    clean = grid.values[SetKind.CLEAN.mask(grid.lines)]
    shifted = grid.values[grid.lines.severity == POOLED]
    if len(clean) == len(shifted) == 1:
        changes = [x for x in map(paired, shifted[0], clean[0]) if x.seeds]
        judged = [x for x in changes if x.seeds > 1]
        which = " with several seeds" if len(judged) < len(changes) else ""
        for sign, verb in ((-1, "worse"), (1, "better")):
            if count := sum(x.sign * grid.metric.direction == sign for x in judged):
                yield f"Shift clearly makes it {verb} for {_share(count, len(judged))}{which}."


def _against_the_floor(grid: Grid) -> Iterator[str]:
    for line in np.flatnonzero(SetKind.CLEAN.mask(grid.lines)):
        floors = grid.of("ece_floor")[line]
        gaps = dict(zip(grid.contenders.name, map(paired, grid.values[line], floors), strict=True))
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
    if line.severity == POOLED:
        return f"Averaged over {line.sets} shifted sets" if line.sets > 1 else "On the shifted set"
    return "On clean data" if line["name"] == CLEAN else f"On {line['name']}"


def _share(count: int, total: int) -> str:
    if count == total:
        return "every method" if total > 1 else "the one method"
    return f"{count} of the {total} methods"


def _listed(names: Sequence[str]) -> str:
    if len(names) > MAX_NAMED:
        names = [*names[: MAX_NAMED - 1], f"{len(names) - MAX_NAMED + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
