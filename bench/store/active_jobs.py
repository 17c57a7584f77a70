"""The jobs that each process has started in a results folder, for `status` and `clean` to read.

A process locks its list and removes it at the end, so an unlocked list is a stopped process's.
"""

import contextlib
import dataclasses
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from shiftbench.core import atomic
from shiftbench.core.errors import InputError
from shiftbench.store.locks import Locks, is_locked
from shiftbench.store.paths import Paths
from shiftbench.store.runs import Labels


@dataclasses.dataclass(frozen=True)
class Item:
    """A job, by its keys. `sets` begins with the validation data, which gets no row."""

    labels: Labels
    run: str
    networks: list[str]
    epochs: int
    predictor: str
    sets: list[str]


@dataclasses.dataclass(frozen=True)
class ActiveJobs:
    """One process's list. `time` is its file's; `live` is None if the file system cannot tell."""

    file: Path
    time: int
    live: bool | None
    items: list[Item]


@contextlib.contextmanager
def announced(paths: Paths, items: Sequence[Item]) -> Iterator[None]:
    """List `items` as active within the block, in place of stopped lists with no further job."""
    name, own = uuid.uuid4().hex[:16], {item.labels for item in items}
    file = paths.active_jobs / f"{name}.json"
    with Locks(paths.locks) as locks:
        locks.acquire(name, wait=True)  # `clean` may be trying it.
        earlier = read_all(paths)
        atomic.write_json(file, {"items": [dataclasses.asdict(item) for item in items]})
        for other in earlier:
            if not other.live and all(item.labels in own for item in other.items):
                atomic.remove(other.file)
                atomic.remove(paths.locks / f"{other.file.stem}.lock")
        yield
        atomic.remove(file)
    atomic.remove(paths.locks / f"{name}.lock")


def read_all(paths: Paths) -> list[ActiveJobs]:
    found = []
    for file in sorted(paths.active_jobs.glob("*.json")):
        with contextlib.suppress(FileNotFoundError, InputError):
            items = atomic.read_json(file, lambda items: [_item(**item) for item in items])
            live = is_locked(paths.locks, file.stem)
            found.append(ActiveJobs(file, file.stat().st_mtime_ns, live, items))
    return found


def _item(labels: dict[str, Any], **rest: Any) -> Item:
    return Item(Labels(**labels), **rest)
