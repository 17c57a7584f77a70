"""`shiftbench compare`."""

import argparse
from pathlib import Path

from shiftbench.datasets.errors import InputError

HELP = "put methods side by side"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--results", type=Path, default=Path("results"), metavar="DIR")
    parser.add_argument(
        "--metric",
        action="append",
        metavar="NAME",
        help="columns of results.csv, as in nll,brier (default: accuracy,nll,ece,ood_auroc)",
    )
    parser.add_argument("--format", choices=("text", "markdown", "csv", "latex"), default="text")


def main(arguments: argparse.Namespace) -> None:
    from shiftbench import compare, results

    table = results.load_results(arguments.results)
    if table.empty:
        raise InputError(f"{arguments.results} holds no runs. Make one with `shiftbench run`.")
    metrics = ",".join(arguments.metric or compare.DEFAULT_METRICS).split(",")
    text = compare.comparison(table, metrics, arguments.format)
    if not text:
        raise InputError(f"No run in {arguments.results} has a value for {', '.join(metrics)}.")
    print(text)
