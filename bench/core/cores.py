"""The CPU cores that this process may use."""

import os


def allowed_cores() -> tuple[int, ...]:
    """The ids of the cores in the affinity mask, which Slurm and `taskset` can narrow."""
    if hasattr(os, "sched_getaffinity"):
        return tuple(sorted(os.sched_getaffinity(0)))
    return tuple(range(os.cpu_count() or 1))


def cores() -> int:
    return len(allowed_cores())
