"""The command line. Each command imports what it needs, so that most never wait for JAX."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from shiftbench import catalog
from shiftbench.datasets.errors import InputError, check_choice


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    # Settings may stand on both sides of a flag, which argparse alone does not allow.
    arguments, rest = parser.parse_known_args(argv)
    if rest and (arguments.command is not _run or any(x.startswith("-") for x in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    arguments.settings = [*getattr(arguments, "settings", ()), *rest]
    try:
        arguments.command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        print(f"shiftbench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("shiftbench: interrupted; finished networks and runs are kept.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="shiftbench", description="Can you trust your model's uncertainty?"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser(
        "run",
        help="train, shift, score and tabulate",
        epilog="example: shiftbench run -m method=deterministic,ensemble seed=0,1,2",
    )
    run.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    run.add_argument("-m", "--multirun", action="store_true", help="sweep over lists such as a,b")
    run.add_argument("--show", action="store_true", help="print the settings instead of running")
    run.set_defaults(command=_run)

    compare = commands.add_parser("compare", help="put methods side by side")
    compare.add_argument("--results", type=Path, default=Path("results"), metavar="DIR")
    compare.add_argument(
        "--metric",
        action="append",
        metavar="NAME",
        help="columns of results.csv, as in nll,brier (default: accuracy,nll,ece,ood_auroc)",
    )
    compare.add_argument("--format", choices=("text", "markdown", "csv", "latex"), default="text")
    compare.set_defaults(command=_compare)

    listing = commands.add_parser("list", help="show the methods, data sets and other options")
    listing.add_argument("group", nargs="?", metavar="GROUP", help=", ".join(catalog.GROUPS))
    listing.set_defaults(command=_list)

    for command in (run, listing):
        command.add_argument(
            "--config-dir",
            action="append",
            type=Path,
            default=[],
            metavar="DIR",
            help="a folder with options of your own, as DIR/method/NAME.yaml",
        )
    return parser


def _run(arguments: argparse.Namespace) -> None:
    import yaml

    from shiftbench import api, compare, config

    configs = config.compose(
        arguments.settings, multirun=arguments.multirun, config_dirs=arguments.config_dir
    )
    if arguments.show:
        print(yaml.safe_dump_all([x.values for x in configs], sort_keys=False, allow_unicode=True))
        return
    finished = api.run_configs(configs)
    if finished.files:
        single = finished.rows["run"].nunique() == 1
        rows = finished.rows.drop_duplicates(["run", "test_set"])
        print(
            compare.one_run(rows) if single else compare.comparison(rows, compare.DEFAULT_METRICS)
        )
        print(*(f"Wrote {file}" for file in finished.files), sep="\n", file=sys.stderr)
    if finished.failures:
        raise InputError("\n".join(finished.failures))


def _compare(arguments: argparse.Namespace) -> None:
    from shiftbench import compare, results

    table = results.load_results(arguments.results)
    if table.empty:
        raise InputError(f"{arguments.results} holds no runs. Make one with `shiftbench run`.")
    metrics = ",".join(arguments.metric or compare.DEFAULT_METRICS).split(",")
    text = compare.comparison(table, metrics, arguments.format)
    if not text:
        raise InputError(f"No run in {arguments.results} has a value for {', '.join(metrics)}.")
    print(text)


def _list(arguments: argparse.Namespace) -> None:
    groups: Sequence[str] = catalog.GROUPS
    if arguments.group:
        groups = [arguments.group.removesuffix("s")]
        check_choice("group", groups[0], catalog.GROUPS)
    for group in groups:
        prefix = "" if arguments.group else f"{group}="
        for name, description in catalog.options(group, arguments.config_dir).items():
            print(f"{prefix + name:<25} {description}".rstrip())
