"""`shiftbench compare`."""

import argparse
import sys
from pathlib import Path

import pandas as pd

from shiftbench.comparison.select import best_variants, filtered
from shiftbench.comparison.table import comparisons, default_metrics, render
from shiftbench.core.errors import InputError
from shiftbench.store import outdated, results

FILTERS = ("dataset", "network", "method", "calibrator", "shift", "severity")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--metric",
        action="extend",
        type=_names,
        metavar="NAME",
        help="columns of results.csv, as in nll,brier (default: the task's main ones)",
    )
    add(
        "--by",
        choices=("severity", "set", "shift", "all", "quartiles"),
        default="severity",
        help="a line for each severity (default), test set or shift, or a summary over all shifts",
    )
    add("--against", metavar="METHOD", help="paired differences from this method")
    add("--format", choices=("text", "markdown", "csv", "latex"), default="text")
    add("--standard-error", action="store_true", help="in place of 95%% intervals")
    add_selection(parser)


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("which runs").add_argument
    add("--results", type=Path, default=Path("results"), metavar="DIR", help="or a results.csv")
    for name in FILTERS:
        add(f"--{name}", action="extend", type=_names, metavar="A,B", help="only these")
    add("--best", action="store_true", help="each method's variant with the lowest validation NLL")


def selected(arguments: argparse.Namespace, reference: str | None = None) -> pd.DataFrame:
    """Load the rows that the flags select. `--method` never filters out the `reference`."""

    table = results.load_results(arguments.results)
    if table.empty:
        raise InputError(f"{arguments.results} holds no runs. Make one with `shiftbench run`.")
    wanted = {name: getattr(arguments, name) for name in FILTERS}
    if reference and wanted["method"]:
        own = [x for x in table.method.unique() if f"{reference} ".startswith(f"{x} ")]
        wanted["method"] = [*wanted["method"], *own]
    of_sets = {name: wanted.pop(name) for name in ("shift", "severity")}
    table = filtered(table, **wanted)
    return filtered(best_variants(table) if arguments.best else table, **of_sets)


def main(arguments: argparse.Namespace) -> None:

    rows, folder = selected(arguments, arguments.against), arguments.results
    made = comparisons(
        rows,
        arguments.metric,
        by=arguments.by,
        against=arguments.against,
        results_dir=folder if (folder / "runs").is_dir() else None,
    )
    if not made:
        metrics = arguments.metric or default_metrics(rows)
        cause = f"nothing to compare in {', '.join(metrics)}"
        if arguments.against:
            cause += f", or no seed and test set in common with {arguments.against}"
        raise InputError(f"The chosen runs have {cause}.")
    print(render(made, arguments.format, standard_error=arguments.standard_error))
    if commands := outdated.renewals(rows, folder if folder.is_dir() else folder.parent):
        output = sys.stdout if arguments.format == "text" else sys.stderr
        print("\nTo renew the runs made with older code:", *commands, sep="\n  ", file=output)


def _names(flag: str) -> list[str]:
    return [name.strip() for name in flag.split(",")]
