"""Carry out experiments, doing only the work that the store cannot answer, and each piece once."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import jax
import numpy as np
from flax import nnx

from shiftbench import evaluator, mistakes, progress, rows
from shiftbench.assessment import Assessor, Scorable
from shiftbench.cache import Cost
from shiftbench.datasets.errors import InputError
from shiftbench.experiment import Experiment
from shiftbench.keys import source_key
from shiftbench.methods import parallel, training
from shiftbench.methods.likelihood import likelihood_of
from shiftbench.methods.recipe import Recipe
from shiftbench.methods.step import blueprint
from shiftbench.methods.training import Trained
from shiftbench.metrics.evidence import Predictions
from shiftbench.metrics.summary import summarise
from shiftbench.plan import Job, plan
from shiftbench.store import Row

Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """The jobs whose rows are in the store, and why the others' are not."""

    finished: list[Job]
    failed: dict[Job, InputError]


def run_experiments(experiments: Sequence[Experiment]) -> Outcome:
    """A job that fails leaves no row and does not stop the others."""
    jobs = plan(experiments)
    unpredicted = {job: keys for job in jobs if (keys := _unpredicted(job))}
    for job in unpredicted:
        for recipe in job.recipes:
            blueprint(recipe.program(), job.data.task)
    for folder in {job.experiment.results_dir for job in jobs}:
        folder.mkdir(parents=True, exist_ok=True)
    progress.say(f"Device: {parallel.device_name()}")
    if not unpredicted:
        progress.say("Nothing to train or predict: the results folder has it all.")

    failed: dict[Job, InputError] = {}
    for group in grouped(unpredicted, lambda job: (job.data, job.cache)):
        failed |= _train(group)
    to_predict = unpredicted.keys() - failed
    for group in grouped(jobs, _evaluated_together):
        _predict({job: unpredicted[job] for job in group if job in to_predict})
        for job in group:
            try:
                if job not in failed:
                    _record(job)
            except InputError as error:
                failed[job] = error
    return Outcome([job for job in jobs if job not in failed], failed)


def _evaluated_together(job: Job) -> Hashable:
    """Methods share each shifted set; seeds take turns, so that few networks are in memory."""
    return job.data, job.cache, job.experiment.batch_size, job.experiment.recipe.seed


def _stored_rows(job: Job) -> dict[str, Row]:
    """Those that are whole, and have the metrics that the job asks for."""
    wanted = rows.metric_keys(job.experiment.metrics).items()
    return {
        key: row
        for key, row in job.folder.rows().items()
        if wanted <= row["measured"].items() and job.folder.examples_file(key).exists()
    }


def _unpredicted(job: Job) -> list[str]:
    """The sets that the missing rows need, and that the cache has no prediction for."""
    validation, clean, *_ = job.sets
    missing = job.sets.keys() - {validation} - _stored_rows(job).keys()
    needed = [key for key in job.sets if missing and key in missing | {validation, clean}]
    return [key for key in needed if job.cache.prediction(job.predictor_key, key) is None]


def _train(jobs: Sequence[Job]) -> dict[Job, InputError]:
    """Put the networks of jobs on one data set in the cache; return the jobs that failed."""
    data, cache = jobs[0].data, jobs[0].cache
    wanted = dict.fromkeys(recipe for job in jobs for recipe in job.recipes)
    missing = [recipe for recipe in wanted if cache.network(recipe, data) is None]
    errors: dict[Recipe, InputError] = {}
    for group in grouped(missing, Recipe.program):
        labels = next(job.run.labels for job in jobs if group[0] in job.recipes)
        title = f"Training {len(group)} × {labels.network} ({labels.method})"
        with progress.bar(title, group[0].training.epochs) as advance:
            started = [training.start(cohort, data) for cohort in training.cohorts(group, data)]
            results = training.resume(
                started, data, lambda now: advance(f"loss {now[0].losses[0][-1]:.4f}")
            )
        for recipe, result in zip(group, results, strict=True):
            if isinstance(result, Trained):
                cache.put_network(result, data)
            else:
                errors[recipe] = result
    return {job: errors[x] for job in jobs for x in reversed(job.recipes) if x in errors}


def _predict(wanted: dict[Job, list[str]]) -> None:
    """Put the wanted predictions in the cache, making each shifted set once."""
    if not wanted:
        return
    first = next(iter(wanted))
    batch_size = evaluator.batch_size(first.experiment.batch_size, first.data)
    likelihood, labels = likelihood_of(first.data.task), np.asarray(first.data.train.labels)
    jobs = {job.predictor_key: job for job in wanted}
    sets = {key: job.sets[key] for job, keys in wanted.items() for key in keys}
    pairs = {(job.predictor_key, key) for job, keys in wanted.items() for key in keys}
    with progress.bar(f"Evaluating seed {first.run.labels.seed}", len(sets)) as advance:
        ready = {name: _predictor(job, batch_size) for name, job in jobs.items()}
        for key, test_set in sets.items():
            names = [name for name in jobs if (name, key) in pairs]
            results = evaluator.predict([ready[name][0] for name in names], test_set, batch_size)
            for name, (prediction, seconds) in zip(names, results, strict=True):
                cost = dataclasses.replace(ready[name][1], predict_seconds=seconds)
                decoded = likelihood.decode(prediction, labels)
                first.cache.put_prediction(name, key, decoded, cost)
            advance(test_set.name)


def _predictor(job: Job, batch_size: int) -> tuple[evaluator.Ready, Cost]:
    trained = [_present(job.cache.network(recipe, job.data)) for recipe in job.recipes]
    predictor = job.experiment.method.predictor(trained, job.data)
    compiled = evaluator.compile_predictor(predictor, (batch_size, *job.data.task.shape))
    weights = jax.tree.leaves([nnx.state(member.network, nnx.Param) for member in trained])
    return compiled, Cost(
        parameters=sum(array.size for array in weights) if trained else None,
        passes=compiled.passes,
        train_seconds=sum(member.seconds for member in trained) if trained else None,
        predict_seconds=0.0,
        device=parallel.device_name(),
    )


def _record(job: Job) -> None:
    pooled_as = job.experiment.pooled_as(job.data)

    def predicted(key: str) -> rows.Predicted:
        prediction, cost = _present(job.cache.prediction(job.predictor_key, key))
        test_set = job.sets[key]
        if np.isnan(prediction[0]).any():
            raise InputError(f"The predictions for {test_set.name} hold NaN.")
        inputs = source_key(pooled_as or test_set.split, test_set.transform)
        about = {
            "shift": test_set.name,
            "severity": test_set.severity,
            "amount": test_set.amount,
            "unit": test_set.unit,
            "suite": test_set.suite,
            "inputs": f"#{inputs[:6]}",
            **vars(cost),
        }
        return rows.Predicted(key, about, Predictions.of(prediction, test_set.split.labels))

    validation, clean, *others = job.sets
    stored = _stored_rows(job)
    if missing := [key for key in (clean, *others) if key not in stored]:
        references = predicted(validation).predictions, predicted(clean).predictions
        if job.recipes:
            _check_converged(references[0], job)
        assessor = Assessor(job.experiment.calibrator, job.experiment.metrics, *references)
        new = rows.measure(job.folder, assessor, map(predicted, missing))
        stored |= {row["test_set"]: row for row in new}
    if job.data.task.kind == "image":
        mistakes.keep(job.folder, clean, job.sets[clean].split.inputs, job.data.task.classes)
    job.folder.record(job.run, [stored[key] for key in (clean, *others)])


def _check_converged(validation: Scorable, job: Job) -> None:
    """The training loop sees no loss after its last step."""
    assert isinstance(validation, Predictions)
    metrics, labels = summarise(validation.outcomes), np.asarray(job.data.train.labels)
    if likelihood_of(job.data.task).misfit(metrics, labels) > training.BLOW_UP:
        sign = f"the validation NLL is {metrics['nll']:.3g}"
        raise training.diverged(job.experiment.recipe, sign)


def _present(cached: Item | None) -> Item:
    if cached is None:
        raise InputError("A file left the cache while the run needed it. Run the command again.")
    return cached


def grouped(items: Iterable[Item], by: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(by(item), []).append(item)
    return list(groups.values())
