"""`shiftbench list`."""

import argparse
from collections.abc import Sequence

from shiftbench import catalog
from shiftbench.commands.run import add_config_dir
from shiftbench.datasets.errors import check_choice

GROUPS = (*catalog.GROUPS, "study")

HELP = "show the methods, data sets and other options"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("group", nargs="?", metavar="GROUP", help=", ".join(GROUPS))
    add_config_dir(parser)


def main(arguments: argparse.Namespace) -> None:
    groups: Sequence[str] = GROUPS
    if arguments.group:
        groups = [arguments.group.replace("ies", "y").removesuffix("s")]
        check_choice("group", groups[0], GROUPS)
    for group in groups:
        prefix = "" if arguments.group else f"{group}="
        options = catalog.options(group, arguments.config_dir)
        width = len(prefix) + max(map(len, options))
        for name, description in options.items():
            print(f"{prefix + name:<{width}}  {description}".rstrip())
