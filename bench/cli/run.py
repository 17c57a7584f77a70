"""`shiftbench run`."""

import argparse
import dataclasses
import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from shiftbench.cli import startup
from shiftbench.core.errors import InputError

if TYPE_CHECKING:
    from shiftbench.api.experiments import Report

HELP = "train, shift, score and tabulate"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example: shiftbench run -m method=deterministic,ensemble seed=0,1,2"
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="sweep over lists such as a,b"
    )
    parser.add_argument("--show", action="store_true", help="print the settings instead of running")
    parser.add_argument("--study", metavar="NAME", help="run the sweeps of a study")
    parser.add_argument("--shard", type=Path, help=argparse.SUPPRESS)
    add_config_dir(parser)


def add_config_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-dir",
        action="append",
        type=Path,
        default=[],
        metavar="DIR",
        help="a folder with options of your own, as DIR/method/NAME.yaml",
    )


def main(arguments: argparse.Namespace) -> None:
    report = _work(arguments.shard) if arguments.shard else _run(arguments)
    if report and report.failures:
        raise InputError("\n".join(report.failures))


def _load_runner() -> None:
    with startup.for_good():
        importlib.import_module("shiftbench.runner.sweep")


def _work(shard: Path) -> "Report":
    _load_runner()
    from shiftbench.launchers import sweep

    return sweep.carry_out(shard)


def _run(arguments: argparse.Namespace) -> "Report | None":
    with startup.for_good():
        import yaml

        from shiftbench.api import experiments
        from shiftbench.comparison.table import comparisons, one_run, render
        from shiftbench.core import progress
        from shiftbench.launchers.settings import separate
        from shiftbench.settings import studies
        from shiftbench.settings.compose import compose

    folders = arguments.config_dir
    chosen, settings = separate(arguments.settings, folders)
    study = studies.load(arguments.study, folders) if arguments.study else None
    options = {"multirun": arguments.multirun or bool(study), "config_dirs": folders}
    sweeps = study.sweeps(settings, folders) if study else [settings]
    configs = [job for each in sweeps for job in compose(each, **options)]
    if study:
        configs = [dataclasses.replace(job, optional=True) for job in configs]
    if arguments.show:
        print(yaml.safe_dump_all([x.values for x in configs], sort_keys=False, allow_unicode=True))
        return None
    _load_runner()
    if chosen:
        from shiftbench.launchers import sweep

        report = sweep.launch(chosen, configs, folders)
    else:
        report = experiments.run_configs(configs)
    if report.rows:
        rows = report.tabulate().drop_duplicates(["run", "test_set"])
        if rows["run"].nunique() == 1:
            print(one_run(rows, every_metric=bool(configs[0].values.get("metric"))))
        else:
            print(render(comparisons(rows, by="shift" if study else "severity")))
    for results_dir in report.folders:
        if study:
            flags = [f"--config-dir={folder}" for folder in folders]
            studies.record(results_dir, arguments.study, study, [*flags, *settings])
        progress.say(f"Wrote {results_dir / 'results.csv'}")
    return report
