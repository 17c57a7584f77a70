"""An experiment, checked against its data and given the keys under which its work is stored."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence

from shiftbench.comparison.grid import contender_name
from shiftbench.core import progress
from shiftbench.core.errors import InputError, Unsuitable
from shiftbench.core.problems import check_suits, suits
from shiftbench.core.set_kinds import CLEAN, VALIDATION, SetKind
from shiftbench.datasets import testsets
from shiftbench.datasets.dataset import Dataset, Source
from shiftbench.datasets.sources.ood import load_ood
from shiftbench.datasets.splitting import hold_out
from shiftbench.datasets.testsets import TestSet, Withholding
from shiftbench.methods.training.recipe import Recipe
from shiftbench.runner import identity
from shiftbench.runner.experiment import Experiment
from shiftbench.runner.validate import check_static
from shiftbench.scoring import rows
from shiftbench.store.cache import Cache
from shiftbench.store.hashes import begin_request
from shiftbench.store.keys import fingerprint, key
from shiftbench.store.paths import Paths
from shiftbench.store.results import check_table
from shiftbench.store.runs import Run, RunFolder, run_folder


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """`sets` maps keys to test sets: validation data first, clean data second, then the rest.

    `networks` holds the key of each recipe's network. `error` is what the user's own code raised
    while the job was planned; it then has no recipes.
    """

    experiment: Experiment
    data: Dataset
    sets: dict[str, TestSet]
    recipes: list[Recipe]
    networks: list[str]
    predictor_key: str
    run: Run
    error: Exception | None = None

    @functools.cached_property
    def has_custom_predictor(self) -> bool:
        """Such a predictor is built anew by each request, since no key can vouch for it."""
        return identity.has_custom_predictor(self.experiment.method)

    @functools.cached_property
    def has_custom_scoring(self) -> bool:
        """Such rows are measured anew by each request, for the same reason."""
        return fingerprint(self.experiment.calibrator, self.experiment.metrics).custom

    @functools.cached_property
    def metric_keys(self) -> dict[str, str]:
        return rows.metric_keys(self.experiment.metrics)

    @property
    def name(self) -> str:
        return f"{contender_name(self.run.labels)}, seed {self.run.labels.seed}"

    @property
    def paths(self) -> Paths:
        return Paths(self.experiment.results_dir)

    @property
    def cache(self) -> Cache:
        return Cache(self.paths)

    @property
    def folder(self) -> RunFolder:
        return run_folder(self.experiment.results_dir, self.run.id)


def plan(experiments: Sequence[Experiment], *, tolerant: bool = False) -> list[Job]:
    """Load the data, check each experiment against it, and make its keys. Nothing is trained.

    If `tolerant`, a bug in one job's own code becomes that job's `error`.
    """
    begin_request()
    for results_dir in {x.results_dir for x in experiments}:
        check_table(results_dir)
    sets_of = _shared_sets()
    jobs, refusals = [], []
    notes: list[str] = []
    for experiment, data in zip(experiments, load(experiments), strict=True):
        notes += data.notes
        try:
            recipes = check_method(experiment, data)
            jobs.append(_job(experiment, data, recipes, sets_of(experiment, data)))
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
        except Exception as error:
            if isinstance(error, InputError) or not tolerant:
                raise
            jobs.append(dataclasses.replace(_job(experiment, data, [], {}), error=error))
    if refusals and not jobs:
        raise refusals[0]
    for note in dict.fromkeys(notes):
        progress.say(note)
    return jobs


def check_method(experiment: Experiment, data: Dataset) -> list[Recipe]:
    """The method's recipes. Raises `Unsuitable` if it, or any other part, does not apply."""
    problem = data.task.problem
    check_suits(f"calibrator={experiment.labels.calibrator}", experiment.calibrator, problem)
    for name, metric in experiment.metrics.items():
        check_suits(f"metric={name}", metric, problem)
    experiment.method.check(data.task)
    recipes = experiment.method.recipes(experiment.recipe)
    for recipe in recipes:
        recipe.training.check(data.task)
        for part in ("layers", "objective", "collector"):
            check_static(f"the recipe's {part}", getattr(recipe, part))
    return recipes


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


def _shared_sets() -> Callable[[Experiment, Dataset], dict[str, TestSet]]:
    """A function that gives a job's test sets by key, and makes equal ones only once."""
    ood_of = functools.cache(load_ood)
    made: dict[Hashable, dict[str, TestSet]] = {}

    def sets_of(experiment: Experiment, data: Dataset) -> dict[str, TestSet]:
        shifts, severities = experiment.shifts, experiment.severities
        choice = data, key(list(shifts.items()), severities), experiment.ood, experiment.default_ood
        if choice not in made:
            loaded = ood_of(experiment.ood, data.task.shape, optional=experiment.default_ood)
            ood = (*data.ood.items(), *loaded.items())
            sets = [
                TestSet(VALIDATION, data.validation),
                TestSet(CLEAN, data.test),
                *testsets.shifted_sets(data, shifts, severities),
                *(TestSet(SetKind.OOD.stored_name(name), split) for name, split in ood),
            ]
            made[choice] = {identity.test_set_key(x): x for x in sets}
        return made[choice]

    return sets_of


def _job(
    experiment: Experiment, data: Dataset, recipes: list[Recipe], sets: dict[str, TestSet]
) -> Job:
    networks = [identity.network_key(recipe, data) for recipe in recipes]
    predictor_key = identity.predictor_key(experiment, networks, data)
    run = identity.run_of(experiment, data, predictor_key, trains=bool(recipes))
    return Job(experiment, data, sets, recipes, networks, predictor_key, run)
