"""The commands that read a large results folder: 2,000 runs of 50 rows, with random figures."""

import tempfile
from pathlib import Path

import numpy as np
from commands import timed
from harness import Line, side_by_side

from shiftbench import results, store
from shiftbench.metrics.summary import HEADLINE

METHODS, SEEDS, SHIFTS, SEVERITIES = 20, 100, 10, 5
QUICK_RUN = ("run", "train.epochs=1", "severities=1")


def measure(peers: str, rounds: int) -> list[Line]:
    with tempfile.TemporaryDirectory() as full, tempfile.TemporaryDirectory() as empty:
        fill(Path(full, "results"))
        seeds = iter(range(1000))

        def commands() -> dict[str, float]:
            seed = f"seed={next(seeds)}"
            return {
                "compare, 100,000 rows": timed(full, "compare"),
                "report, 100,000 rows": timed(full, "report"),
                "a small run, into an empty folder": timed(empty, *QUICK_RUN, seed),
                "a small run, beside 2,000 others": timed(full, *QUICK_RUN, seed),
            }

        return side_by_side(commands, {}, rounds=min(rounds, 3))


def fill(folder: Path) -> None:
    random = np.random.default_rng(0)
    sets = [
        {"shift": f"shift_{shift}", "severity": x, "amount": x, "unit": "", "inputs": "#0"}
        for shift in range(SHIFTS)
        for x in range(1, SEVERITIES + 1)
    ]
    for method in range(METHODS):
        for seed in range(SEEDS):
            labels = store.Labels("random", "lenet", f"method_{method}", "none", "", seed)
            run = store.Run(f"{method}-{seed}", labels, {}, "", {})
            figures = random.random((len(sets), len(HEADLINE))).tolist()
            rows = [
                about | {"test_set": str(index)} | dict(zip(HEADLINE, figures[index], strict=True))
                for index, about in enumerate(sets)
            ]
            store.run_folder(folder, run.id).record(run, rows)
    results.write_results(folder)
