"""How many threads are worth starting."""

import os


def cores() -> int:
    """Those that this process may use: on Linux, Slurm and `taskset` can allow fewer than all."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
