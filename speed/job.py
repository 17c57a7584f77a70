"""The default study from the command to its table, beside torch_job.py, which says what it is."""

import csv
import functools
import json
import os
import sys

from case import HERE, Case, Told, Work, new_folder, shell

INPUT = "mnist_small, 5 LeNets, 20 epochs, 27 sets"
COMMAND = (sys.executable, "-m", "shiftbench", "run", "method=ensemble")


def quality(rows: list[dict]) -> Told:
    """Of the clean set, which comes first, and the mean over the shifted ones."""
    clean, *shifted = (row for row in rows if row.get("accuracy"))

    def mean(rows: list[dict], name: str) -> str:
        return f"{sum(float(row[name]) for row in rows) / len(rows):.3f}"

    both = [f"{mean(x, 'accuracy')}, NLL {mean(x, 'nll')}" for x in ([clean], shifted)]
    return Told(remark=f"accuracy {both[0]} (shifted {both[1]})")


def cold() -> Work:
    def work() -> Told:
        shell(*COMMAND, folder=(folder := new_folder()))
        with (folder / "results/results.csv").open(encoding="utf-8") as file:
            return quality(list(csv.DictReader(file)))

    return work


def repeated() -> Work:
    work = functools.partial(shell, *COMMAND, folder=new_folder())
    work()
    return work


def theirs(way: str) -> Work:
    command = (os.environ["PEERS_PYTHON"], HERE / "torch_job.py", way)
    return lambda: quality(json.loads(shell(*command, folder=new_folder()).splitlines()[-1]))


CASES = [
    *(
        Case(
            "whole job, cold",
            INPUT,
            cold,
            {f"torch-uncertainty, {way}": functools.partial(theirs, way)},
            budget=170 if way == "tuned" else 0,
            shell=True,
        )
        for way in ("tuned", "usual")
    ),
    Case("whole job, repeated", INPUT, repeated, budget=6, shell=True),
]
