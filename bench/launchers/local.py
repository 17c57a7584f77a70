"""Run shards on this machine, each in a process of its own, so that one's death harms no other."""

import queue
import subprocess
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from shiftbench.core import progress
from shiftbench.launchers.resources import Slot
from shiftbench.launchers.shard import Shard


def run(shards: Sequence[Shard], slots: Sequence[Slot]) -> Iterator[Shard]:
    """Yield each shard as it ends. If the caller stops early, the others are terminated."""
    free: queue.SimpleQueue[Slot] = queue.SimpleQueue()
    for slot in slots:
        free.put(slot)
    started: list[subprocess.Popen[bytes]] = []
    starting, stopped = threading.Lock(), threading.Event()

    def run_one(shard: Shard) -> Shard:
        slot = free.get()
        try:
            with starting:
                if stopped.is_set():
                    return shard
                started.append(process := shard.start(slot))
            shard.watch(process)
            return shard
        finally:
            free.put(slot)

    with ThreadPoolExecutor(len(slots)) as pool:
        try:
            for ended in as_completed([pool.submit(run_one, shard) for shard in shards]):
                yield ended.result()
        except BaseException:
            with starting:
                stopped.set()
            for process in started:
                process.terminate()
            progress.say(
                f"Stopping {sum(not x.answer.exists() for x in shards)} unfinished shards."
            )
            raise
