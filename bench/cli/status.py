"""`shiftbench status`."""

import argparse
from pathlib import Path

from shiftbench.core.errors import InputError

HELP = "list finished, partial and failed jobs, and the disk used"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--results", type=Path, default=Path("results"), metavar="DIR")


def check_folder(results: Path) -> None:
    """The default folder need not exist yet, since the user's own caches may."""
    if not results.is_dir() and results != Path("results"):
        raise InputError(f"{results} is not a folder.")


def main(arguments: argparse.Namespace) -> None:
    from shiftbench.cli import status_text

    check_folder(arguments.results)
    unreadable: list[str] = []
    print(status_text.text(arguments.results, unreadable))
    if unreadable:
        raise InputError("\n".join(unreadable))
