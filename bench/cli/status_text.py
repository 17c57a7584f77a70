"""The state of a results folder, as text."""

import collections
import itertools
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from rich.filesize import decimal

from shiftbench.comparison.grid import contender_name
from shiftbench.core import tables
from shiftbench.core.errors import InputError
from shiftbench.store import active_jobs, disk_usage, failures, index, results, training_log
from shiftbench.store.locks import is_locked
from shiftbench.store.paths import Paths
from shiftbench.store.runs import Labels, run_folder

STATES = ("stopped", "queued", "running")


def text(results_dir: Path, unreadable: list[str]) -> str:
    """What cannot be read is named in `unreadable`, and the rest is shown all the same."""
    paths = Paths(results_dir)
    rows = index.stored_rows(results_dir, unreadable=unreadable)
    sections = {
        "Finished": _finished(results.table_of(rows)),
        "Partial": _partial(paths, rows),
        "Failed": _failed(paths, unreadable),
    }
    blocks = [
        "\n".join([f"{title}: {len(jobs)}", *_lines(jobs)]) for title, jobs in sections.items()
    ]
    return "\n\n".join([*blocks, _disk(paths)])


def _finished(table: pd.DataFrame) -> list[tuple[Labels, str]]:
    counts = table.groupby(list(results.LABELS)).size()
    return [
        (Labels(*labels), f"{count} row{'s' * (count > 1)}") for labels, count in counts.items()
    ]


def _partial(paths: Paths, rows: pd.DataFrame) -> list[tuple[Labels, str]]:
    """A job on several agendas counts once, in its liveliest state."""
    listed = [(each, item) for each in active_jobs.agendas(paths) for item in each.items]
    own = rows[rows.run.isin({item.run for _, item in listed})] if len(rows) else rows
    recorded = {(row.run, row.test_set) for row in own.itertuples()}
    states = [
        (_state(paths, item) if each.live else "stopped", item)
        for each, item in listed
        if any((item.run, key) not in recorded for key in item.sets[1:])
        and not failures.since(paths, item.labels, each.time)
    ]
    states.sort(key=lambda pair: STATES.index(pair[0]))
    liveliest = {item.labels: (state, item) for state, item in states}
    return [
        (labels, f"{state}, {_reached(paths, item)}") for labels, (state, item) in liveliest.items()
    ]


def _state(paths: Paths, item: active_jobs.Item) -> str:
    work = (item.predictor, *item.networks)
    return "running" if any(is_locked(paths.locks, name) for name in work) else "queued"


def _reached(paths: Paths, item: active_jobs.Item) -> str:
    missing = [x for x, name in enumerate(item.networks) if not paths.network(name).exists()]
    if not missing:
        done = sum(paths.prediction(item.predictor, key).exists() for key in item.sets)
        return f"{done} of {len(item.sets)} sets predicted"
    folder = run_folder(paths.results, item.run)
    epoch = max(training_log.epochs(folder, number) for number in missing)
    count = len(item.networks)
    trained = f"{count - len(missing)} of {count} networks trained, " * (count > 1)
    return f"{trained}epoch {epoch} of {item.epochs}"


def _failed(paths: Paths, unreadable: list[str]) -> list[tuple[Labels, str]]:
    found = []
    for file in sorted(paths.failures.glob("*.json")):
        try:
            failure = failures.read(file)
        except FileNotFoundError:  # The job has just succeeded.
            continue
        except InputError as error:
            unreadable.append(str(error))
        else:
            found.append((failure.labels, failure.message))
    return found


def _lines(jobs: Sequence[tuple[Labels, str]]) -> list[str]:
    """Seeds of which the same is said share a line."""
    seeds = collections.defaultdict(list)
    for labels, words in jobs:
        name = f"{contender_name(labels)} on {labels.dataset}, {labels.network}"
        seeds[name, words].append(labels.seed)
    return [
        f"  {name}, seed{'s' * (len(own) > 1)} {_spans(own)}: {words}"
        for (name, words), own in sorted(seeds.items(), key=lambda x: (x[0][0], min(x[1])))
    ]


def _spans(numbers: list[int]) -> str:
    """Such as `0-3,7`."""
    runs = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    spans = [[number for _, number in run] for _, run in runs]
    return ",".join(f"{x[0]}-{x[-1]}" if len(x) > 1 else str(x[0]) for x in spans)


def _disk(paths: Paths) -> str:
    own = [x for x in paths.results.glob("*") if x not in (paths.cache, paths.launches)]
    lines = [("results", paths.results, own)]
    lines += [
        (stock.name, stock.folder, stock.entries)
        for stock in disk_usage.cache_usages(paths.results)
    ]
    columns = {
        "Disk": [name for name, _, _ in lines],
        "folder": [str(folder) for _, folder, _ in lines],
        "size": [decimal(disk_usage.size(entries)) for _, _, entries in lines],
    }
    return tables.text(columns, labels=2)
