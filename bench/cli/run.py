"""`shiftbench run`."""

import argparse
import dataclasses
from pathlib import Path

import yaml

from shiftbench.cli import startup
from shiftbench.comparison.table import comparisons, one_run, render
from shiftbench.core import progress
from shiftbench.launchers.settings import separate
from shiftbench.settings import studies
from shiftbench.settings.compose import compose
from shiftbench.settings.options import importable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.epilog = "example: shiftbench run -m method=deterministic,ensemble seed=0,1,2"
    add("settings", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    add("-m", "--multirun", action="store_true", help="sweep over lists such as a,b")
    add("--show", action="store_true", help="print the settings instead of running")
    add("--study", metavar="NAME", help="run the sweeps of a study")
    add("--shard", type=Path, help=argparse.SUPPRESS)


def main(arguments: argparse.Namespace) -> None:
    folders = arguments.config_dir
    launcher, settings = separate(arguments.settings, folders)
    study = studies.load(arguments.study, folders) if arguments.study else None
    if study:
        configs = [
            dataclasses.replace(job, optional=True)
            for sweep in study.sweeps(settings, folders)
            for job in compose(sweep, multirun=True, config_dirs=folders)
        ]
    else:
        configs = compose(settings, multirun=arguments.multirun, config_dirs=folders)
    if arguments.show:
        print(yaml.safe_dump_all([x.values for x in configs], sort_keys=False, allow_unicode=True))
        return

    # These import JAX, which --help and --show do without.
    from shiftbench.runner.experiment import experiments_of
    from shiftbench.runner.sweep import run_experiments

    startup.resume_collector()
    if arguments.shard or launcher:
        from shiftbench.launchers.sweep import launch, run_shard
    if arguments.shard:
        run_shard(arguments.shard).check()
        return
    with importable(folders):
        if launcher:
            outcome = launch(launcher, configs)
        else:
            outcome = run_experiments(experiments_of(configs))
    if outcome.rows:
        rows = outcome.tabulate().drop_duplicates(["run", "test_set"])
        if rows["run"].nunique() == 1:
            print(one_run(rows, every_metric=bool(configs[0].values.get("metric"))))
        else:
            print(render(comparisons(rows, by="shift" if study else "severity")))
    for results_dir in outcome.folders:
        if study:
            flags = [f"--config-dir={folder}" for folder in folders]
            studies.record(results_dir, arguments.study, study, [*flags, *settings])
        progress.say(f"Wrote {results_dir / 'results.csv'}")
    outcome.check()
