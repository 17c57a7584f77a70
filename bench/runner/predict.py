"""Put predictions in the cache, making each shifted set once for all the jobs that need it."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping

import jax
import numpy as np
from flax import nnx

from shiftbench.core import atomic, devices, progress
from shiftbench.datasets.testsets import TestSet
from shiftbench.methods.inference import evaluator
from shiftbench.methods.predictions.distribution import POOLED_SCORES, Distribution, rename_clashes
from shiftbench.methods.predictions.likelihood import likelihood_of
from shiftbench.methods.training.loop import Trained
from shiftbench.runner import identity
from shiftbench.runner.plan import Job
from shiftbench.runner.record import keep_rows_of
from shiftbench.scoring.assess import RESERVED
from shiftbench.store.cache import CacheMiss, Cost


def predict(wanted: Mapping[Job, list[str]]) -> dict[Job, Exception]:
    """Predict the sets that each job wants, cache the predictions, and return the jobs that failed.

    The jobs must share their data, results folder and batch size.
    """
    if not wanted:
        return {}
    first = next(iter(wanted))
    batch_size = evaluator.batch_size(first.experiment.batch_size, first.data)
    likelihood, labels = likelihood_of(first.data.task), np.asarray(first.data.train.labels)

    def decode(prediction: Distribution) -> Distribution:
        scores = rename_clashes(prediction.scores, RESERVED - POOLED_SCORES, prefix="score")
        return likelihood.decode(type(prediction)(prediction.parameters, scores), labels)

    sets = {key: job.sets[key] for job, keys in wanted.items() for key in keys}
    failed: dict[Job, Exception] = {}
    compiled: dict[str, tuple[evaluator.CompiledPredictor, Cost]] = {}
    title = f"Evaluating seed {first.run.labels.seed}"
    with progress.bar(title, len(sets)) if sets else contextlib.nullcontext(print) as advance:
        for name, job in {job.predictor_key: job for job in wanted}.items():
            try:
                compiled[name] = _predictor(job, batch_size)
                weights = compiled[name][1].weights
                job.cache.keep_predictions_of(name, weights)
                for each in wanted:
                    if each.predictor_key == name:
                        keep_rows_of(each, weights)
            except atomic.Unwritable:
                raise
            except Exception as error:
                failed |= {x: error for x in wanted if x.predictor_key == name}
        for key, test_set in sets.items():
            jobs = [job for job, keys in wanted.items() if key in keys and job not in failed]
            predictors = {job.predictor_key: compiled[job.predictor_key][0] for job in jobs}
            for name, result in _predict_each(predictors, test_set, batch_size, decode):
                if isinstance(result, Exception):
                    failed |= {job: result for job in jobs if job.predictor_key == name}
                else:
                    cost = dataclasses.replace(compiled[name][1], predict_seconds=result[1])
                    first.cache.put_prediction(name, key, result[0], cost)
            advance(test_set.name)
    return failed


def sizes(job: Job) -> list[str]:
    """The settings that decide how much memory a prediction takes."""
    counts = [x for x in job.run.settings if x.endswith((".samples", ".members"))]
    return ["eval.batch_size", *(name for name in counts if name.startswith("method."))]


def _predict_each(
    predictors: dict[str, evaluator.CompiledPredictor],
    test_set: TestSet,
    batch_size: int,
    decode: Callable[[Distribution], Distribution],
) -> Iterator[tuple[str, tuple[Distribution, float] | Exception]]:
    """Run the predictors together. If that fails, run each alone to find the faulty ones."""
    if not predictors:
        return
    try:
        made = evaluator.predict(list(predictors.values()), test_set, batch_size)
        results = [(decode(prediction), seconds) for prediction, seconds in made]
    except Exception as error:
        if len(predictors) == 1:
            yield next(iter(predictors)), error
            return
    else:
        yield from zip(predictors, results, strict=True)
        return
    for name, predictor in predictors.items():
        yield from _predict_each({name: predictor}, test_set, batch_size, decode)


def _predictor(job: Job, batch_size: int) -> tuple[evaluator.CompiledPredictor, Cost]:
    trained = _networks(job)
    predictor = job.experiment.method.predictor(trained, job.data)
    weights_hash = identity.weights_hash(job.experiment.method, trained, predictor, job.data)
    compiled = evaluator.compile_predictor(predictor, (batch_size, *job.data.task.shape))
    weights = jax.tree.leaves([nnx.state(member.network, nnx.Param) for member in trained])
    return compiled, Cost(
        parameters=sum(array.size for array in weights) if trained else None,
        passes=compiled.passes,
        train_seconds=sum(member.seconds for member in trained) if trained else None,
        predict_seconds=0.0,
        device=devices.device_name(),
        weights=weights_hash,
    )


def _networks(job: Job) -> list[Trained]:
    """Load the job's networks. All are tried, so that one retry trains all the damaged ones."""
    trained, miss = [], None
    for name, recipe in zip(job.networks, job.recipes, strict=True):
        try:
            trained.append(job.cache.network(name, recipe, job.data))
        except CacheMiss as error:
            miss = error
    if miss:
        raise miss
    return trained
