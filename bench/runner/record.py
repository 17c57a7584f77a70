"""Measure a job's cached predictions, and write the rows to its run folder."""

import contextlib

import numpy as np

from shiftbench.core import atomic, progress
from shiftbench.core.errors import InputError
from shiftbench.methods.predictions.distribution import Distribution
from shiftbench.methods.predictions.likelihood import likelihood_of
from shiftbench.methods.training import loop
from shiftbench.metrics.evidence import BlockedPredictions
from shiftbench.runner import identity
from shiftbench.runner.plan import Job
from shiftbench.scoring import rows
from shiftbench.scoring.assess import Assessor, Scorable
from shiftbench.store import failures, training_log, worst_examples
from shiftbench.store.cache import CacheMiss, Cost
from shiftbench.store.hashes import digest
from shiftbench.store.keys import describe, fingerprint
from shiftbench.store.runs import Row


def unpredicted(job: Job) -> list[str]:
    """The sets that the missing rows need, and that the cache has no prediction for."""
    validation, clean, *_ = job.sets
    missing = job.sets.keys() - {validation} - _stored_rows(job).keys()
    if not missing:
        return []
    needed = [key for key in job.sets if key in missing | {validation, clean}]
    return [key for key in needed if not job.paths.prediction(job.predictor_key, key).exists()]


def record(job: Job) -> None:
    """Measure the missing rows, and record the job as the run's latest request."""
    _, clean, *others = job.sets
    stored = _stored_rows(job)
    if stored.keys() >= {clean, *others}:
        weights = job.folder.requests()[-1].weights
    else:
        try:
            weights, stored = _measure(job)
        except CacheMiss:
            for key in job.sets:  # Remove all damaged files, so that one retry makes them all.
                with contextlib.suppress(CacheMiss):
                    _cached(job, key)
            raise
        _copy_curves(job)
    if job.data.task.kind == "image":
        worst_examples.keep(job.folder, clean, job.sets[clean].split.inputs, job.data.task.classes)
    job.folder.record(job.run, [stored[key] for key in (clean, *others)], weights)
    failures.forget(job.paths, job.run.labels)


def keep_rows_of(job: Job, weights: str) -> None:
    """Take the rows that other weights predicted out of the tables. Their files stay."""
    requests = job.folder.requests()
    if requests and not requests[-1].weights.startswith(weights):
        labels = job.run.labels
        progress.say(
            f"{labels.method}, seed {labels.seed}, predicts with other weights than before, so its "
            f"{len(job.folder.rows())} earlier rows leave the tables."
        )
        job.folder.record(job.run, [], weights)


def _stored_rows(job: Job) -> dict[str, Row]:
    """The stored rows that can be reused: complete, and with the metrics that the job wants."""
    return {
        key: row
        for key, row in job.folder.rows().items()
        if job.metric_keys.items() <= row["measured"].items()
        and job.folder.examples_file(key).exists()
        and not job.has_custom_scoring
    }


def _measure(job: Job) -> tuple[str, dict[str, Row]]:
    """The hash of the job's weights, and its rows with the missing ones measured."""
    validation, clean = (_predicted(job, key) for key in list(job.sets)[:2])
    if job.recipes:
        _check_converged(validation.predictions, job)
    references = validation.predictions, clean.predictions
    assessor = Assessor(job.experiment.calibrator, job.experiment.metrics, *references)
    weights = _cached(job, validation.key)[1].weights
    if fingerprint(job.experiment.calibrator).custom:
        weights += digest(describe(assessor.evidence(clean.predictions).outcomes.arrays()))
    keep_rows_of(job, weights)
    stored = _stored_rows(job)
    missing = [key for key in list(job.sets)[1:] if key not in stored]
    if clean.key in missing:
        atomic.remove(job.folder.examples_file(worst_examples.stored_as(clean.key)))
    sets = (clean if key == clean.key else _predicted(job, key) for key in missing)
    return weights, stored | {x["test_set"]: x for x in rows.measure(job.folder, assessor, sets)}


def _cached(job: Job, key: str) -> tuple[Distribution, Cost]:
    return job.cache.prediction(job.predictor_key, key, likelihood_of(job.data.task).distribution)


def _predicted(job: Job, key: str) -> rows.Predicted:
    prediction, cost = _cached(job, key)
    test_set = job.sets[key]
    if np.isnan(prediction.parameters).any():
        raise InputError(f"The predictions for {test_set.name} hold NaN.")
    about = {
        "shift": test_set.name,
        "severity": test_set.severity,
        "amount": test_set.amount,
        "unit": test_set.unit,
        "suite": test_set.suite,
        "inputs": identity.inputs_hash(job.experiment, job.data, test_set),
        **{name: value for name, value in vars(cost).items() if name != "weights"},
    }
    return rows.Predicted(key, about, BlockedPredictions.of(prediction, test_set.split.labels))


def _check_converged(validation: Scorable, job: Job) -> None:
    """Catch a divergence in the last step of training, which the loop itself cannot see."""
    assert isinstance(validation, BlockedPredictions)
    metrics, labels = validation.outcomes.summary(), np.asarray(job.data.train.labels)
    if likelihood_of(job.data.task).misfit(metrics, labels) > loop.BLOW_UP:
        sign = f"the validation NLL is {metrics['nll']:.3g}"
        raise loop.diverged(job.experiment.recipe, sign)


def _copy_curves(job: Job) -> None:
    """Copy the training losses from the cache, as another run may have trained the networks."""
    for number, name in enumerate(job.networks):
        with contextlib.suppress(CacheMiss):
            training_log.write(job.folder, number, job.cache.losses(name))
