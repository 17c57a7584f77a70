"""`score`, `compare`, `report` and a small `run`: from the shell, start-up included, and in Python.

No package does these jobs whole; metrics.py and calibrators.py have peers for the parts of `score`.
"""

import functools
import itertools
import sys
from collections.abc import Callable
from pathlib import Path

import inputs
from case import Case, Side, Work, and_tenfold, new_folder, shell

SHIFTBENCH = (sys.executable, "-m", "shiftbench")
SMALL_RUN = ("run", "train.epochs=1", "severities=1")


def score_command(flags: str, file: Path) -> Work:
    return lambda: shell(*SHIFTBENCH, "score", file, *flags.split(), folder=file.parent)


def score(file: Path) -> Work:
    import shiftbench

    return lambda: shiftbench.score(file)


def command(name: str, folder: Path) -> Work:
    return lambda: shell(*SHIFTBENCH, name, folder=folder)


def compare(folder: Path) -> Work:
    from shiftbench import load_results
    from shiftbench.comparison.table import comparisons, render

    return lambda: render(comparisons(load_results(folder / "results")))


def report(folder: Path) -> Work:
    from shiftbench import load_results
    from shiftbench.report import page

    source = folder / "results"
    return lambda: page.write(load_results(source), new_folder(), results_dir=source, command="")


def small_run(folder: Path | None = None) -> Work:
    """A new seed each time, with the programs compiled already."""
    seeds, compiled = itertools.count(), Path("compiled").absolute()

    def work(folder: Path | None = folder) -> None:
        seed = f"seed={next(seeds)}"
        shell(*SHIFTBENCH, *SMALL_RUN, seed, folder=folder or new_folder(), compiled=compiled)

    if not compiled.exists():
        work(None)
    return work


def cases(work: str, ours: Side, given: Callable, size: int, unit: str) -> list[Case]:
    """Work that begins with the program's name is a command."""
    from_shell = work.startswith("shiftbench ")

    def case(count: int) -> Case:
        given_count = functools.partial(given, count)
        return Case(work, f"{count:,} {unit}", ours, given=given_count, shell=from_shell)

    return and_tenfold(case, size)


def scoring(work: str, ours: Side, form: str = "npz", rows: int = 10_000) -> list[Case]:
    given = functools.partial(inputs.predictions, classes=10, form=form)
    return cases(work, ours, given, rows, f"× 10, .{form}")


def scoring_command(flags: str = "", **options: str | int) -> list[Case]:
    ours = functools.partial(score_command, flags)
    return scoring(f"shiftbench score {flags}".strip(), ours, **options)


def tabulating(work: str, ours: Side) -> list[Case]:
    return cases(work, ours, inputs.results, 200, "runs of 50 rows")


ADDING = functools.partial(Case, "shiftbench run, one epoch", ours=small_run, budget=8, shell=True)
CASES = [
    *scoring_command(),
    *scoring_command(form="csv"),
    *scoring_command("--metric all"),
    *scoring_command("--calibrator all", rows=2_000),
    *scoring("score in Python", score),
    *scoring("score in Python", score, form="csv"),
    *tabulating("shiftbench compare", functools.partial(command, "compare")),
    *tabulating("compare in Python", compare),
    *tabulating("shiftbench report", functools.partial(command, "report")),
    *tabulating("report in Python", report),
    ADDING("into an empty folder"),
    ADDING("beside 2,000 runs", given=functools.partial(inputs.results, 2_000)),
]
