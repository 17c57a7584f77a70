"""Shards on this machine, handed out by joblib."""

import queue
import subprocess
import threading
import warnings
from collections.abc import Iterator, Sequence

import joblib

from shiftbench.core import progress
from shiftbench.launchers.resources import Slot
from shiftbench.launchers.shard import Shard


def run(shards: Sequence[Shard], slots: Sequence[Slot], *, verbose: int) -> Iterator[Shard]:
    """Yields each shard as it ends.

    joblib's threads watch the processes, since its own pool of processes stops when one is killed.
    """
    free: queue.SimpleQueue[Slot] = queue.SimpleQueue()
    for slot in slots:
        free.put(slot)
    started: list[subprocess.Popen[bytes]] = []
    starting, stopped = threading.Lock(), threading.Event()

    def carry_out(shard: Shard) -> Shard:
        slot = free.get()
        with starting:
            if stopped.is_set():
                return shard
            started.append(process := shard.start(slot))
        shard.watch(process)
        free.put(slot)
        return shard

    pool = joblib.Parallel(
        len(slots), backend="threading", verbose=verbose, return_as="generator_unordered"
    )
    warnings.filterwarnings("ignore", r"\d+ tasks", module="joblib")  # On an early end, said below.
    try:
        yield from pool(map(joblib.delayed(carry_out), shards))
    except BaseException:
        with starting:
            stopped.set()
        for process in started:
            process.terminate()
        for process in started:
            process.wait()
        progress.say(f"Stopped {sum(not x.answer.exists() for x in shards)} unfinished shards.")
        raise
