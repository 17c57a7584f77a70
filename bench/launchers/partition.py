"""Divide a sweep's jobs into shards."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Positions = list[int]
"""Indices of jobs in the sweep."""


def divide(
    needs: Sequence[Collection[Hashable]],
    groups: Sequence[Hashable],
    min_shards: int,
    max_shards: int,
) -> list[Positions]:
    """Shards of the jobs, the heaviest first: a shard for each group, if the bounds allow.

    A job `needs` networks and predictions, and jobs that have any in common are never parted.
    A group is split only to reach `min_shards`, and groups are joined only to keep to `max_shards`.
    """

    def weight(jobs: Positions) -> int:
        return len({need for job in jobs for need in needs[job]}) + len(jobs)

    def total(units: list[Positions]) -> int:
        return sum(map(weight, units))

    def balanced(units: list[Positions], count: int) -> list[Positions]:
        shards: list[Positions] = [[] for _ in range(min(count, len(units)))]
        loads = np.zeros(len(shards))
        for unit in sorted(units, key=weight, reverse=True):
            lightest = loads.argmin()
            shards[lightest] += unit
            loads[lightest] += weight(unit)
        return shards

    units: dict[Hashable, list[Positions]] = {}
    for unit in _connected(needs):
        units.setdefault(groups[unit[0]], []).append(unit)
    totals = {group: total(units[group]) for group in units}
    counts = dict.fromkeys(units, 1)
    for _ in range(min_shards - len(units)):
        if divisible := [group for group in units if counts[group] < len(units[group])]:
            counts[max(divisible, key=lambda group: totals[group] / counts[group])] += 1
    shards = [shard for group in units for shard in balanced(units[group], counts[group])]
    return [sorted(shard) for shard in balanced(shards, max_shards)]


def _connected(needs: Sequence[Collection[Hashable]]) -> list[Positions]:
    first: dict[Hashable, int] = {}
    links = [(job, first.setdefault(x, job)) for job, own in enumerate(needs) for x in own]
    ends = np.array(links, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(len(needs), len(needs)))
    count, labels = connected_components(graph, directed=False)
    units: list[Positions] = [[] for _ in range(count)]
    for job, label in enumerate(labels):
        units[label].append(job)
    return units
