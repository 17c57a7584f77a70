"""Find and measure the caches: the files that shiftbench made, known by their folder and name."""

import dataclasses
import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import platformdirs

from shiftbench.core import atomic
from shiftbench.datasets import disk_cache
from shiftbench.store import active_jobs
from shiftbench.store.locks import is_locked
from shiftbench.store.paths import Paths

KEY = "[0-9a-f]{16}"
UNFINISHED = r"tmp\w{8}\.partial"
"""A folder that is being made or removed."""

DECODED = "decoded data"


@dataclasses.dataclass(frozen=True)
class CacheUsage:
    """The `entries` of one cache, each a file or a folder. Those in `used` serve `user`."""

    name: str
    folder: Path
    entries: list[Path]
    used: set[Path]
    user: str = "a run in progress"


def cache_usages(results: Path) -> list[CacheUsage]:
    """List each cache and what live runs use of it. A process that may be live counts as live."""
    paths = Paths(results)
    # This search is slow, and comes first so that a run which starts during it shows in the locks.
    written = (results / name for name in ("cache", "runs", "failures", "studies", "acquire"))
    partial = [*results.glob(".*.partial"), *(x for each in written for x in _files(each))]
    locks = _matching(paths.locks, rf"({KEY}|table)\.lock")
    held = {lock.stem for lock in locks if is_locked(paths.locks, lock.stem) is not False}
    items = [
        x for each in active_jobs.read_all(paths) if each.live is not False for x in each.items
    ]
    keys = held.union(*((item.predictor, *item.networks) for item in items))

    def keyed(name: str, pattern: str) -> CacheUsage:
        folder = paths.cache / name
        entries = _matching(folder, pattern)
        used = {x for x in entries if x.relative_to(folder).parts[0].removesuffix(".npz") in keys}
        return CacheUsage(name, folder, entries, used)

    def shared(name: str, folder: Path, entries: list[Path]) -> CacheUsage:
        return CacheUsage(name, folder, entries, {x for x in entries if held or _is_written(x)})

    notes = [
        *(x for x in partial if atomic.PARTIAL.fullmatch(x.name)),
        *_matching(paths.cache, r"rows-\d+\.npz"),
        *_matching(paths.active_jobs, rf"{KEY}\.json"),
        *locks,
    ]
    compiled, decoded = platformdirs.user_cache_path("shiftbench"), disk_cache.entry().parent
    sealed = [x for x in _matching(decoded, "[0-9a-f]{32}") if _matching(x, rf"{KEY}\.seal")]
    return [
        keyed("networks", rf"{KEY}\.npz"),
        keyed("predictions", rf"{KEY}/{KEY}\.npz"),
        keyed("checkpoints", rf"{KEY}\.npz"),
        shared("index and leftovers", paths.cache, notes),
        _launches(paths.launches, busy=bool(held)),
        shared(
            "compiled programs", compiled, _matching(compiled, r".+-[0-9a-f]{64}-(cache|atime)")
        ),
        shared(DECODED, decoded, [*sealed, *_matching(decoded, UNFINISHED)]),
    ]


def _is_written(entry: Path) -> bool:
    """Whether a live process, of any command or results folder, is writing this file or folder."""
    if entry.suffix != ".partial":
        return False
    try:
        is_empty = not any(entry.iterdir()) if entry.is_dir() else not entry.stat().st_size
        if is_empty and time.time() - entry.stat().st_mtime < 60:  # It is about to be locked.
            return True
        with atomic.in_use(entry) as is_ours:
            return not is_ours
    except FileNotFoundError:  # It has just been finished.
        return True


def _launches(folder: Path, *, busy: bool) -> CacheUsage:
    """A shard without an answer may still wait on Slurm, where no lock shows it."""

    def ended(launch: Path) -> bool:
        shards = _matching(launch, r"\d+\.yaml")
        return bool(shards) and all(x.with_suffix(".json").exists() for x in shards)

    launches = _matching(folder, r"\d{8}-\d{6}-\w{8}")
    used = {x for x in launches if busy or not ended(x)}
    entries = [*launches, *_matching(folder, UNFINISHED)]
    return CacheUsage(
        "launch logs", folder, entries, used, "a live run, or shards that have not ended"
    )


def size(entries: Iterable[Path]) -> int:
    """In bytes, of these files and of all in these folders. Links are not followed."""
    total = 0
    for entry in entries:
        for file in _files(entry) if entry.is_dir() and not entry.is_symlink() else [entry]:
            try:
                total += file.lstat().st_size
            except FileNotFoundError:  # A live run has just replaced it.
                continue
    return total


def _files(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def _matching(folder: Path, pattern: str) -> list[Path]:
    """What lies at a path below `folder` that matches `pattern`."""
    below = folder.glob("/".join("*" * len(pattern.split("/"))))
    return sorted(x for x in below if re.fullmatch(pattern, x.relative_to(folder).as_posix()))
