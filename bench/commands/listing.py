"""`shiftbench list`."""

import argparse
from collections.abc import Sequence

from shiftbench import catalog
from shiftbench.commands.run import add_config_dir
from shiftbench.datasets.errors import check_choice

HELP = "show the methods, data sets and other options"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("group", nargs="?", metavar="GROUP", help=", ".join(catalog.GROUPS))
    add_config_dir(parser)


def main(arguments: argparse.Namespace) -> None:
    groups: Sequence[str] = catalog.GROUPS
    if arguments.group:
        groups = [arguments.group.removesuffix("s")]
        check_choice("group", groups[0], catalog.GROUPS)
    for group in groups:
        prefix = "" if arguments.group else f"{group}="
        options = catalog.options(group, arguments.config_dir)
        width = len(prefix) + max(map(len, options))
        for name, description in options.items():
            print(f"{prefix + name:<{width}}  {description}".rstrip())
