"""An experiment, checked against its data and given the keys under which its work is stored."""

import dataclasses
import functools
from collections.abc import Sequence

from shiftbench import evaluator, progress, rows, store
from shiftbench.cache import Cache
from shiftbench.datasets import testsets
from shiftbench.datasets.dataset import Dataset, Source, Split
from shiftbench.datasets.errors import Unsuitable
from shiftbench.datasets.ood import load_ood
from shiftbench.datasets.problems import check_suits, suits
from shiftbench.datasets.splitting import hold_out
from shiftbench.datasets.testsets import TestSet, Withholding
from shiftbench.experiment import Experiment
from shiftbench.keys import begin_request, describe, digest, flatten, key, source_key
from shiftbench.methods import parallel, training
from shiftbench.methods.recipe import Recipe
from shiftbench.parts import check_static, check_transform


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """`sets` maps keys to test sets: validation data first, clean data second, then the rest."""

    experiment: Experiment
    data: Dataset
    sets: dict[str, TestSet]
    predictor_key: str
    run: store.Run

    @functools.cached_property
    def recipes(self) -> list[Recipe]:
        return self.experiment.method.recipes(self.experiment.recipe)

    @property
    def cache(self) -> Cache:
        return Cache(self.experiment.results_dir / "cache")

    @property
    def folder(self) -> store.RunFolder:
        return store.run_folder(self.experiment.results_dir, self.run.id)


def plan(experiments: Sequence[Experiment]) -> list[Job]:
    """Every fault of the settings shows here, before any training."""
    begin_request()
    ood_of = functools.cache(load_ood)
    jobs, refusals = [], []
    notes: list[str] = []
    for experiment, data in zip(experiments, load(experiments), strict=True):
        notes += data.notes
        try:
            check_method(experiment, data)
        except Unsuitable as error:
            if not experiment.optional:
                raise
            refusals.append(error)
            notes.append(
                f"Skipping {experiment.labels.method}: {error}"
                if suits(experiment.calibrator, data.task.problem)
                or experiment.labels.calibrator == experiment.labels.method
                else f"Skipping the calibrators that do not apply to {data.task.problem}."
            )
        else:
            jobs.append(_job(experiment, data, ood_of(experiment.ood, data.task.shape)))
    if refusals and not jobs:
        raise refusals[0]
    for note in dict.fromkeys(notes):
        progress.say(note)
    return jobs


def check_method(experiment: Experiment, data: Dataset) -> None:
    """Raise `Unsuitable` if the method, training, calibrator or a metric does not apply."""
    problem = data.task.problem
    check_suits(f"calibrator={experiment.labels.calibrator}", experiment.calibrator, problem)
    for name, metric in experiment.metrics.items():
        check_suits(f"metric={name}", metric, problem)
    experiment.method.check(data.task)
    for recipe in experiment.method.recipes(experiment.recipe):
        recipe.training.check(data.task)


def load(experiments: Sequence[Experiment]) -> list[Dataset]:
    """Each experiment's data, loading each data set once."""
    loaded = {x.source: x.loaded for x in experiments}

    whole = functools.cache(lambda source: loaded[source] or source.load())

    @functools.cache
    def data_of(
        source: Source, seed: int, held_out: tuple[str, ...], shifts: tuple[Withholding, ...]
    ) -> Dataset:
        data = whole(source).for_seed(seed)
        if held_out:
            data = dataclasses.replace(hold_out(data, held_out), resplits=data.resplits)
        for shift in shifts:
            data = shift.withhold(data)
        return data

    return [
        data_of(
            x.source,
            x.recipe.seed if whole(x.source).resplits else 0,
            x.hold_out,
            x.withholding,
        )
        for x in experiments
    ]


def _job(experiment: Experiment, data: Dataset, ood: dict[str, Split]) -> Job:
    sets = [
        TestSet("validation", data.validation),
        TestSet("clean", data.test),
        *testsets.shifted_sets(data, experiment.shifts, experiment.severities),
        *(TestSet(f"ood/{name}", split) for name, split in (*data.ood.items(), *ood.items())),
    ]
    predictor_key = key(
        evaluator, training, experiment.method, experiment.recipe, data, experiment.nonce
    )
    recipes = experiment.method.recipes(experiment.recipe)
    _check_own_parts(recipes, sets, data)
    trained = {"network": experiment.recipe.architecture, "train": experiment.recipe.training}
    settings = {
        "dataset": experiment.source,
        **(trained if recipes else {}),
        "method": experiment.method,
        "calibrator": experiment.calibrator,
    }
    described = flatten(describe(settings)) | {
        "data": digest(describe(experiment.pooled_as(data) or data))[:8]
    }
    labels = experiment.labels
    run_key = key(rows, predictor_key, experiment.calibrator, described, vars(labels))
    provenance = store.provenance() | {"device": parallel.device_name()}
    code = source_key(evaluator, training, rows, settings, experiment.recipe.program())[:6]
    run = store.Run(store.run_id(labels.method, run_key), labels, described, code, provenance)
    return Job(experiment, data, {key(testsets, x): x for x in sets}, predictor_key, run)


def _check_own_parts(recipes: list[Recipe], sets: list[TestSet], data: Dataset) -> None:
    """Tracing takes time, so the package's own shifts are left to its tests."""
    for recipe in recipes:
        for part in ("layers", "objective", "collector"):
            check_static(f"the recipe's {part}", getattr(recipe, part))
    for name, transform in {x.name: x.transform for x in sets}.items():
        if transform and not transform.__module__.startswith("shiftbench."):
            check_transform(name, transform, data.task.shape)
