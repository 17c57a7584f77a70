"""An experiment, checked against its data and given the keys under which its work is stored."""

import dataclasses
import datetime
import importlib.metadata
import platform
from collections.abc import Sequence

from shiftbench import evaluator, rows, store
from shiftbench.cache import Cache
from shiftbench.config import flatten
from shiftbench.datasets import testsets
from shiftbench.datasets.dataset import Dataset
from shiftbench.datasets.ood import load_ood
from shiftbench.datasets.testsets import TestSet
from shiftbench.experiment import Experiment
from shiftbench.keys import describe, digest, key
from shiftbench.methods import parallel, training
from shiftbench.methods.recipe import Recipe
from shiftbench.sources import versions


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """`sets` maps keys to test sets: validation data first, clean data second, then the rest."""

    experiment: Experiment
    data: Dataset
    sets: dict[str, TestSet]
    predictor_key: str
    run: store.Run

    @property
    def recipes(self) -> list[Recipe]:
        return self.experiment.method.recipes(self.experiment.recipe)

    @property
    def cache(self) -> Cache:
        return Cache(self.experiment.results_dir / "cache")

    @property
    def folder(self) -> store.RunFolder:
        return store.run_folder(self.experiment.results_dir, self.run.id)


def plan(experiments: Sequence[Experiment]) -> list[Job]:
    """Load each data set once. Every fault of the settings shows here, before any training."""
    loaded = {source: source.load() for source in {experiment.source for experiment in experiments}}
    return [_job(experiment, loaded[experiment.source]) for experiment in experiments]


def _job(experiment: Experiment, data: Dataset) -> Job:
    sets = [
        TestSet("validation", data.validation),
        TestSet("clean", data.test),
        *testsets.shifted_sets(data.test, experiment.shifts, experiment.severities),
        *map(load_ood, experiment.ood),
    ]
    predictor_key = key(evaluator, training, experiment.method, experiment.recipe, data)
    settings = {
        "dataset": experiment.source,
        "network": experiment.recipe.architecture,
        "train": experiment.recipe.training,
        "method": experiment.method,
        "calibrator": experiment.calibrator,
    }
    described = flatten(describe(settings, set())) | {"data": digest(describe(data, set()))[:8]}
    labels = experiment.labels
    run_key = key(rows, predictor_key, experiment.calibrator, described, vars(labels))
    run = store.Run(store.run_id(labels.method, run_key), labels, described, _provenance())
    return Job(experiment, data, {key(testsets, x): x for x in sets}, predictor_key, run)


def _provenance() -> dict[str, str]:
    return {
        "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "device": parallel.device_name(),
        "machine": platform.machine(),
        "python": platform.python_version(),
        "shiftbench": importlib.metadata.version("shiftbench"),
        **versions(),
    }
