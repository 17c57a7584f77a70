"""`shiftbench run`."""

import argparse
import dataclasses
from pathlib import Path

from shiftbench.datasets.errors import InputError

HELP = "train, shift, score and tabulate"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example: shiftbench run -m method=deterministic,ensemble seed=0,1,2"
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="sweep over lists such as a,b"
    )
    parser.add_argument("--show", action="store_true", help="print the settings instead of running")
    parser.add_argument("--study", metavar="NAME", help="run the sweeps of a study")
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
    import yaml

    from shiftbench import api, compare, config, progress, studies

    study = studies.load(arguments.study, arguments.config_dir) if arguments.study else None
    options = {"multirun": arguments.multirun or bool(study), "config_dirs": arguments.config_dir}
    sweeps = (
        study.sweeps(arguments.settings, arguments.config_dir) if study else [arguments.settings]
    )
    configs = [job for sweep in sweeps for job in config.compose(sweep, **options)]
    if study:
        configs = [dataclasses.replace(job, optional=True) for job in configs]
    if arguments.show:
        print(yaml.safe_dump_all([x.values for x in configs], sort_keys=False, allow_unicode=True))
        return
    finished = api.run_configs(configs)
    if finished.files:
        rows = finished.rows.drop_duplicates(["run", "test_set"])
        if rows["run"].nunique() == 1:
            print(compare.one_run(rows, every_metric=bool(configs[0].values.get("metric"))))
        else:
            print(compare.render(compare.comparisons(rows, by="shift" if study else "severity")))
    for file in finished.files:
        if study:
            folders = [f"--config-dir={folder}" for folder in arguments.config_dir]
            studies.record(file.parent, arguments.study, study, [*folders, *arguments.settings])
        progress.say(f"Wrote {file}")
    if finished.failures:
        raise InputError("\n".join(finished.failures))
