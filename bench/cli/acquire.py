"""`shiftbench acquire`."""

import argparse

from shiftbench.active_learning.loop import Schedule, acquire
from shiftbench.active_learning.summary import text, write
from shiftbench.core import progress
from shiftbench.core.errors import InputError
from shiftbench.runner.experiment import experiments_of
from shiftbench.settings.compose import compose, keys_of, refuse
from shiftbench.settings.options import importable
from shiftbench.store.hashes import digest
from shiftbench.store.keys import describe
from shiftbench.store.runs import run_id

DEFAULTS = {"method": "mc_dropout", "seed": "0,1,2"}
COUNTS = {
    "start": (50, "labels to begin with, drawn at random"),
    "add": (50, "labels to add in each round"),
    "rounds": (5, "how often to add labels"),
    "candidates": (2_000, "unlabelled images to choose among in each round"),
    "steps": (200, "the fewest training steps of a network"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example: shiftbench acquire method=ensemble seed=0,1 --measure random,entropy"
    defaults = " ".join(f"{key}={value}" for key, value in DEFAULTS.items())
    parser.add_argument(
        "settings", nargs="*", metavar="KEY=VALUE", help=f"as for run -m (default: {defaults})"
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="lists are always swept")
    parser.add_argument(
        "--measure",
        default="random,entropy,mutual_information",
        metavar="A,B",
        help="what chooses the labels (default: %(default)s)",
    )
    for name, (default, what) in COUNTS.items():
        parser.add_argument(
            f"--{name}", type=int, default=default, metavar="N", help=f"{what} (default: {default})"
        )


def main(arguments: argparse.Namespace) -> None:

    settings = arguments.settings
    unused = ("shift", "severities", "ood", "metric")
    refuse(settings, unused, "acquire measures accuracy on clean data only")
    given = keys_of(settings)
    defaults = [f"{key}={value}" for key, value in DEFAULTS.items() if key not in given]
    configs = compose([*defaults, *settings], multirun=True, config_dirs=arguments.config_dir)

    measures = tuple(dict.fromkeys(arguments.measure.split(",")))
    schedule = Schedule(measures, **{name: getattr(arguments, name) for name in COUNTS})
    with importable(arguments.config_dir):
        experiments = experiments_of(configs)
        first = experiments[0]
        if any(x.results_dir != first.results_dir for x in experiments):
            raise InputError("acquire writes to one results_dir.")
        rows = acquire(experiments, schedule)
    request = digest(describe([schedule, [each.values for each in configs]]))
    folder = first.results_dir / "acquire" / run_id(first.labels.method, request)
    print(text(rows))
    write(rows, folder)
    progress.say(f"Wrote summary.csv, seeds.csv and accuracy.png in {folder}")
