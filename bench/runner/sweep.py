"""Carry out experiments, doing only the work that the store cannot answer, and each piece once.

Any number of processes may do so in one results folder. Each does the work that it can lock, holds
no lock while it waits, and then looks at the folder again.
"""

import collections
import contextlib
import dataclasses
import itertools
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import pandas as pd

from shiftbench.core import atomic, devices, progress
from shiftbench.core.errors import InputError
from shiftbench.methods.training.step import abstract_network
from shiftbench.runner import predict
from shiftbench.runner.experiment import Experiment
from shiftbench.runner.plan import Job, plan
from shiftbench.runner.record import record, unpredicted
from shiftbench.runner.train import checkpoint_seconds, train_missing
from shiftbench.store import active_jobs, failures
from shiftbench.store.cache import CacheMiss
from shiftbench.store.locks import Locks
from shiftbench.store.results import write_results

Item = TypeVar("Item")

MAX_TOGETHER = 64
"""How many predictors are evaluated side by side, which bounds memory and open files."""

MAX_CACHE_MISSES = 3
"""How often a job starts over because the cache has lost a file of its."""


@dataclasses.dataclass(frozen=True)
class Outcome:
    """The results folder, run and test set of each finished row, and a line for each failed job."""

    rows: list[tuple[str, str, str]]
    failures: list[str]

    @classmethod
    def of(cls, jobs: Sequence[Job], failed: Mapping[Job, object]) -> "Outcome":
        finished = [job for job in jobs if job not in failed]
        return cls(
            [(str(job.paths.results), job.run.id, key) for job in finished for key in job.sets],
            [f"{job.name}: {failed[job]}" for job in jobs if job in failed],
        )

    @property
    def folders(self) -> list[Path]:
        return [Path(folder) for folder in dict.fromkeys(folder for folder, _, _ in self.rows)]

    def tabulate(self) -> pd.DataFrame:
        """Rebuild each folder's results.csv, and return the rows that were asked for."""
        asked = {(run, test_set) for _, run, test_set in self.rows}
        tables = [write_results(folder) for folder in self.folders]
        own = [table[table.set_index(["run", "test_set"]).index.isin(asked)] for table in tables]
        return pd.concat(own or [pd.DataFrame()], ignore_index=True)

    def check(self) -> None:
        if self.failures:
            raise InputError("\n".join(self.failures))


def run_experiments(experiments: Sequence[Experiment]) -> Outcome:
    """Train, predict and record what is missing. Only a failing disk stops more than one job."""
    checkpoint_seconds()
    jobs = plan(experiments, tolerant=True)
    sweep = _Sweep(jobs)
    wanted = sweep.survey()
    begun = _predicting(wanted)
    check_networks(begun)
    progress.say(f"Device: {devices.device_name()}")
    if not (begun or sweep.failed):
        progress.say("Nothing to train or predict: the results folder has it all.")
    with announced(wanted, set(begun)):
        sweep.complete(wanted)
    return Outcome.of(jobs, sweep.failed)


class _Sweep:
    """The jobs that are still `pending`, and the errors of those that have `failed`."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.pending = dict.fromkeys(jobs)
        self.failed: dict[Job, InputError] = {}
        self.cache_misses: collections.Counter[Job] = collections.Counter()

    def survey(self) -> dict[Job, list[str]]:
        """The sets that each pending job has yet to predict."""
        wanted = {}
        for job in list(self.pending):
            with self._isolated(job):
                if job.error:
                    raise job.error
                wanted[job] = unpredicted(job)
        return wanted

    def complete(self, wanted: dict[Job, list[str]]) -> None:
        """Work until no job is pending, and pause while other processes hold the locks."""
        pause, said = 0.0, ""
        while wanted:
            before = len(self.pending), self.cache_misses.total()
            begun = _predicting(wanted)
            for job, error in train_missing(begun).items():
                self._fail(job, error, ["train.batch_size", "the network's size"])
            untrained = set(filter(_untrained, begun))
            ready = [job for job in wanted if job in self.pending and job not in untrained]
            for group in grouped(ready, _evaluated_together):
                self._evaluate(group, wanted)
            if before == (len(self.pending), self.cache_misses.total()):
                if (awaited := _awaited(list(self.pending), wanted)) != said:
                    progress.say(said := awaited)
                time.sleep(pause := min(5.0, 0.05 + 1.2 * pause))
            else:
                pause = 0.0
            wanted = self.survey()

    def _evaluate(self, jobs: Sequence[Job], wanted: dict[Job, list[str]]) -> None:
        """Predict and record for the jobs whose predictor no other process has locked."""
        alike = iter(grouped(jobs, lambda job: job.predictor_key))
        while True:
            with Locks(jobs[0].paths.locks) as locks:
                free = (group for group in alike if locks.acquire(group[0].predictor_key))
                if not (own := [x for xs in itertools.islice(free, MAX_TOGETHER) for x in xs]):
                    return
                missing = {job: _still_missing(job, wanted[job]) for job in own}
                errors = predict.predict({job: missing[job] for job in _predicting(missing)})
                for job in own:
                    if job in errors:
                        self._fail(job, errors[job], predict.sizes(job))
                        continue
                    with self._isolated(job):
                        record(job)
                        del self.pending[job]

    @contextlib.contextmanager
    def _isolated(self, job: Job) -> Iterator[None]:
        try:
            yield
        except atomic.Unwritable:
            raise
        except Exception as error:
            self._fail(job, error, [])

    def _fail(self, job: Job, error: Exception, sizes: Sequence[str]) -> None:
        """Give the job up, unless it only lacks a file of the cache that can be made again."""
        if isinstance(error, CacheMiss) and self.cache_misses[job] < MAX_CACHE_MISSES:
            self.cache_misses[job] += 1
        elif job in self.pending:
            self.failed[job] = failures.keep(job.paths, job.run.labels, error, sizes)
            del self.pending[job]


def check_networks(jobs: Iterable[Job]) -> None:
    """Refuse a network that does not suit its task. A bug in one shows in its own training."""
    for task, program in dict.fromkeys((j.data.task, x.program()) for j in jobs for x in j.recipes):
        try:
            abstract_network(program, task)
        except InputError:
            raise
        except Exception:
            continue


@contextlib.contextmanager
def announced(jobs: Iterable[Job], begun: Collection[Job]) -> Iterator[None]:
    """List the jobs as active in their folders. Only those in `begun` need their networks."""
    with contextlib.ExitStack() as stack:
        for group in grouped(jobs, lambda job: job.paths):
            items = [_item(job, begins=job in begun) for job in group]
            stack.enter_context(active_jobs.announced(group[0].paths, items))
        yield


def _item(job: Job, *, begins: bool) -> active_jobs.Item:
    epochs = max((recipe.training.epochs for recipe in job.recipes), default=0)
    networks = job.networks if begins else []
    return active_jobs.Item(
        job.run.labels, job.run.id, networks, epochs, job.predictor_key, [*job.sets]
    )


def _evaluated_together(job: Job) -> Hashable:
    """Methods share each shifted set; seeds take turns, so that few networks are in memory."""
    return job.data, job.paths, job.experiment.batch_size, job.experiment.recipe.seed


def _predicting(wanted: dict[Job, list[str]]) -> list[Job]:
    """The jobs whose predictor must be built, and which therefore need their networks."""
    return [job for job, sets in wanted.items() if sets or job.has_custom_predictor]


def _untrained(job: Job) -> set[str]:
    return {name for name in job.networks if not job.paths.network(name).exists()}


def _still_missing(job: Job, sets: list[str]) -> list[str]:
    return [key for key in sets if not job.paths.prediction(job.predictor_key, key).exists()]


def _awaited(jobs: Sequence[Job], wanted: dict[Job, list[str]]) -> str:
    first = jobs[0]
    work = "train" if wanted[first] and _untrained(first) else "evaluate"
    others = f", and {len(jobs) - 1} more" if len(jobs) > 1 else ""
    return f"Waiting for another process to {work} {first.name}{others}."


def grouped(items: Iterable[Item], by: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(by(item), []).append(item)
    return list(groups.values())
