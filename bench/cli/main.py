"""Parse the arguments and run a command. Bad input gives a message and status 1, no traceback."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from shiftbench.cli import compile_cache, signals, startup
from shiftbench.core.errors import InputError

COMMANDS = {
    "run": "train, shift, score and tabulate",
    "score": "score and calibrate any model's predictions",
    "compare": "put methods side by side",
    "acquire": "active learning: accuracy against labels, as a measure chooses them",
    "report": "write the findings, tables and figures as one HTML page",
    "preview": "draw one image under every shift, by severity",
    "list": "show the methods, data sets and other options",
    "status": "list finished, partial and failed jobs, and the disk used",
    "clean": "free the caches, and never a result",
}
TAKE_CONFIGS = ("run", "acquire", "preview", "list")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with signals.on_signals(), compile_cache.mending():
            command, arguments = _parse(sys.argv[1:] if argv is None else list(argv))
            command.main(arguments)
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


def _parse(argv: list[str]) -> tuple[ModuleType, argparse.Namespace]:
    """The chosen command's module, and its arguments."""
    top = argparse.ArgumentParser(
        "shiftbench", description="Can you trust your model's uncertainty?"
    )
    choices = top.add_subparsers(required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        choices.add_parser(name, help=purpose, description=purpose)
    top.parse_args(argv[:1] or ["--help"])
    name, parser = argv[0], choices.choices[argv[0]]
    command = importlib.import_module(f"shiftbench.cli.{'listing' if name == 'list' else name}")
    if name != "run":  # That imports JAX once it knows that it must.
        startup.resume_collector()
    command.add_arguments(parser)
    if name in TAKE_CONFIGS:
        purpose = "a folder with options of your own, as DIR/method/NAME.yaml"
        parser.add_argument(
            "--config-dir", action="append", type=Path, default=[], metavar="DIR", help=purpose
        )
    # Only a parser without subcommands lets flags stand between the other arguments.
    return command, parser.parse_intermixed_args(argv[1:])
