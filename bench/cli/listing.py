"""`shiftbench list`."""

import argparse
from collections.abc import Sequence

from shiftbench.core.errors import check_choice
from shiftbench.settings.options import GROUPS, options_of

LISTED = (*GROUPS, "study")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("group", nargs="?", metavar="GROUP", help=", ".join(LISTED))


def main(arguments: argparse.Namespace) -> None:
    groups: Sequence[str] = LISTED
    if arguments.group:
        groups = [arguments.group.replace("ies", "y").removesuffix("s")]
        check_choice("group", groups[0], LISTED)
    for group in groups:
        prefix = "" if arguments.group else f"{group}="
        options = options_of(group, arguments.config_dir)
        width = len(prefix) + max(map(len, options))
        for name, description in options.items():
            print(f"{prefix + name:<{width}}  {description}".rstrip())
