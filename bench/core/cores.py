"""How many threads are worth starting."""

import os


def allowed_cores() -> tuple[int, ...]:
    """Those that this process may use: on Linux, Slurm and `taskset` can allow fewer than all."""
    if hasattr(os, "sched_getaffinity"):
        return tuple(sorted(os.sched_getaffinity(0)))
    return tuple(range(os.cpu_count() or 1))


def cores() -> int:
    return len(allowed_cores())
