"""`shiftbench report`."""

import argparse
import shlex
from pathlib import Path

from shiftbench.cli import compare
from shiftbench.report import page


def add_arguments(parser: argparse.ArgumentParser) -> None:
    purpose = "the folder for report.html and figures/ (default: that of the results)"
    parser.add_argument("--output", type=Path, metavar="DIR", help=purpose)
    compare.add_selection(parser)


def main(arguments: argparse.Namespace) -> None:

    results = compare.selected(arguments)
    source = arguments.results
    results_dir = source if source.is_dir() else None
    output = arguments.output or results_dir or source.parent
    written = page.write(results, output, results_dir=results_dir, command=_command(arguments))
    print(f"Wrote {written}")


def _command(arguments: argparse.Namespace) -> str:
    flags = {name: ",".join(getattr(arguments, name) or ()) for name in compare.FILTERS}
    flags = {"results": arguments.results, "output": arguments.output, **flags}
    words = [f"--{name}={value}" for name, value in flags.items() if value]
    if arguments.best:
        words.append("--best")
    return shlex.join(["shiftbench", "report", *words])
