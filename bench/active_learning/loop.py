"""Active learning: grow the training set by the examples that a method is least sure of."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shiftbench.core import progress
from shiftbench.core.errors import InputError, check_choice, check_count
from shiftbench.core.problems import check_suits
from shiftbench.core.set_kinds import CLEAN
from shiftbench.datasets.dataset import Dataset, Split
from shiftbench.datasets.testsets import TestSet
from shiftbench.methods.calibration.calibrator import Uncalibrated
from shiftbench.methods.inference import evaluator
from shiftbench.methods.predictions.categorical import Prediction, entropy
from shiftbench.methods.training import batches, driver, loop
from shiftbench.metrics.evidence import BlockedPredictions
from shiftbench.runner.experiment import Experiment
from shiftbench.runner.plan import Job, plan
from shiftbench.runner.sweep import grouped

Predict = Callable[[Split], Prediction]

MEASURES: dict[str, Callable[[Predict, Split], np.ndarray]] = {
    "random": lambda predict, candidates: -np.arange(len(candidates)),
    "entropy": lambda predict, candidates: _entropy(predict(candidates).log_probs),
    "mutual_information": lambda predict, candidates: predict(candidates).scores[
        "mutual_information"
    ],
}
"""What each candidate's label is worth. Candidates come in random order."""

ROUNDING = 1e-9


@dataclasses.dataclass(frozen=True)
class Schedule:
    """From `start` labels, `rounds` times `add` more, chosen among `candidates` unlabelled images.

    Each network trains for at least `steps` steps.
    """

    measures: tuple[str, ...]
    start: int
    add: int
    rounds: int
    candidates: int
    steps: int

    def __post_init__(self) -> None:
        for measure in self.measures:
            check_choice("measure", measure, MEASURES)
        for name in ("start", "add", "rounds"):
            check_count(f"--{name}", getattr(self, name), max_value=10**7)
        check_count("--candidates", self.candidates, min_value=self.add + 1, max_value=10**9)
        check_count("--steps", self.steps, max_value=100_000)


def acquire(experiments: Sequence[Experiment], schedule: Schedule) -> pd.DataFrame:
    """Clean test accuracy and NLL for each experiment, measure and number of labels."""
    jobs = plan([dataclasses.replace(x, shifts={}, severities=None, ood=()) for x in experiments])
    needed = schedule.start + schedule.rounds * schedule.add
    for job in jobs:
        check_suits("acquire", schedule, job.data.task.problem)
        if needed > len(job.data.train):
            raise InputError(
                f"The rounds need {needed:,} labels, and there are {len(job.data.train):,}."
            )
        if not isinstance(job.experiment.calibrator, Uncalibrated):
            raise InputError("acquire takes no calibrator: it would need labels of its own.")
    rows = []
    with progress.bar("Acquiring", len(jobs) * (schedule.rounds + 1)) as advance:
        # In step, so that a measure which one method lacks is refused in the first round.
        for rounds in zip(*(_rounds(job, schedule) for job in jobs), strict=True):
            for own in rounds:
                rows += own
                advance(f"{own[0]['labels']} labels")
    return pd.DataFrame(rows)


def _rounds(job: Job, schedule: Schedule) -> Iterator[list[dict[str, Any]]]:
    """Each round's rows. Measures that hold the same examples, as at the start, share a fit."""
    pool, labels = job.data.train, job.run.labels

    def shuffled(number: int) -> np.ndarray:
        return np.random.default_rng([labels.seed, number, 1]).permutation(len(pool))

    held = dict.fromkeys(schedule.measures, shuffled(0)[: schedule.start])
    for number in range(1, schedule.rounds + 2):
        rows = []
        for measures in grouped(held, lambda measure: held[measure].tobytes()):
            ids = held[measures[0]]
            predict = fit(job.experiment, _with_labels(job.data, ids), schedule.steps)
            predictions = BlockedPredictions.of(predict(job.data.test), job.data.test.labels)
            test = predictions.outcomes.summary()
            figures = {"labels": len(ids), "accuracy": test["accuracy"], "nll": test["nll"]}
            rows += [vars(labels) | {"measure": measure} | figures for measure in measures]
            if number > schedule.rounds:
                continue
            order = shuffled(number)
            candidates = order[~np.isin(order, ids)][: schedule.candidates]
            for measure in measures:
                worth = MEASURES[measure](predict, Split(pool.inputs[candidates]))
                if number == 1 and len(worth) > 1 and np.abs(worth).max() < ROUNDING:
                    raise InputError(
                        f"{measure} is 0 for method={labels.method}, so it cannot choose. Leave it "
                        "out of --measure, or take a method with several samples, such as ensemble."
                    )
                chosen = candidates[np.argsort(-worth, kind="stable")[: schedule.add]]
                held[measure] = np.concatenate([ids, chosen])
        yield rows


def fit(experiment: Experiment, data: Dataset, steps: int) -> Predict:
    """Train from scratch, with more epochs where the recipe's would be fewer than `steps` steps."""
    base = experiment.recipe
    needed = math.ceil(steps / batches.batch_shape(base, len(data.train))[0])
    longer = dataclasses.replace(base.training, epochs=max(base.training.epochs, needed))
    recipes = experiment.method.recipes(dataclasses.replace(base, training=longer))
    trained = []
    for result in driver.train(recipes, data):
        if isinstance(result, InputError):
            raise result
        trained.append(result)
    size = evaluator.batch_size(experiment.batch_size, data)
    predictor = experiment.method.predictor(trained, data)
    ready = evaluator.compile_predictor(predictor, (size, *data.task.shape))

    def predict(split: Split) -> Prediction:
        ((prediction, _),) = evaluator.predict([ready], TestSet(CLEAN, split), size)
        assert isinstance(prediction, Prediction)
        if np.isnan(prediction.log_probs).any():
            raise loop.diverged(base, "the predictions hold NaN")
        return prediction

    return predict


def _with_labels(data: Dataset, ids: np.ndarray) -> Dataset:
    """The acquired examples also stand in for validation data, whose labels were not paid for."""
    assert data.train.labels is not None
    acquired = Split(data.train.inputs[ids], data.train.labels[ids])
    return dataclasses.replace(data, train=acquired, validation=acquired)


def _entropy(log_probs: np.ndarray) -> np.ndarray:
    return entropy(np.exp(log_probs), log_probs)
