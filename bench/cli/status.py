"""`shiftbench status`."""

import argparse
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--results", type=Path, default=Path("results"), metavar="DIR")


def main(arguments: argparse.Namespace) -> None:
    check_folder(arguments.results)
    unreadable: list[str] = []
    print(text(arguments.results, unreadable))
    if unreadable:
        raise InputError("\n".join(unreadable))


def check_folder(results_dir: Path) -> None:
    """The default folder need not exist yet, since the user's own caches may."""
    if not results_dir.is_dir() and results_dir != Path("results"):
        raise InputError(f"{results_dir} is not a folder.")


def text(results_dir: Path, unreadable: list[str]) -> str:
    """List the folder's jobs and its disk usage. Unreadable files are added to `unreadable`."""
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
        (Labels(*labels), f"{count} rows" if count > 1 else "1 row")
        for labels, count in counts.items()
    ]


def _partial(paths: Paths, rows: pd.DataFrame) -> list[tuple[Labels, str]]:
    """The jobs that were started and lack rows. One that several processes list counts once."""
    listed = [(each, item) for each in active_jobs.read_all(paths) for item in each.items]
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
    trained = f"{count - len(missing)} of {count} networks trained, " if count > 1 else ""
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
    """A line for each method and state, with its seeds."""
    seeds = collections.defaultdict(list)
    for labels, words in jobs:
        name = f"{contender_name(labels)} on {labels.dataset}, {labels.network}"
        seeds[name, words].append(labels.seed)
    return [
        f"  {name}, {'seeds' if len(own) > 1 else 'seed'} {_spans(own)}: {words}"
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
        (cache.name, cache.folder, cache.entries)
        for cache in disk_usage.cache_usages(paths.results)
    ]
    columns = {
        "Disk": [name for name, _, _ in lines],
        "folder": [str(folder) for _, folder, _ in lines],
        "size": [decimal(disk_usage.size(entries)) for _, _, entries in lines],
    }
    return tables.text(columns, labels=2)
