"""The command line. A fault in the user's input is a message and status 1, never a traceback."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from shiftbench.cli import (
    acquire,
    clean,
    compare,
    listing,
    preview,
    report,
    run,
    score,
    signals,
    status,
)
from shiftbench.core.errors import InputError
from shiftbench.runner import compile_cache

COMMANDS = {
    "run": run,
    "score": score,
    "compare": compare,
    "acquire": acquire,
    "report": report,
    "preview": preview,
    "list": listing,
    "status": status,
    "clean": clean,
}


def main(argv: Sequence[str] | None = None) -> int:
    command, arguments = _parse(sys.argv[1:] if argv is None else list(argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with signals.on_signals(), compile_cache.mending():
            COMMANDS[command].main(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"shiftbench: {error}", file=sys.stderr)
        return error.status if isinstance(error, InputError) else 1
    except KeyboardInterrupt as stop:
        print(signals.MESSAGE, file=sys.stderr)
        return signals.status(stop)
    return 0


def _parse(argv: list[str]) -> tuple[str, argparse.Namespace]:
    parser = argparse.ArgumentParser(
        prog="shiftbench", description="Can you trust your model's uncertainty?"
    )
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        module.add_arguments(choices.add_parser(name, help=module.HELP, description=module.HELP))
    if not argv or argv[0] not in COMMANDS:
        parser.parse_args(argv[:1] or ["--help"])
    # Only a parser without subcommands lets flags stand between the other arguments.
    return argv[0], choices.choices[argv[0]].parse_intermixed_args(argv[1:])
