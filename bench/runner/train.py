"""Train the networks that jobs lack: under claims, with checkpoints, and with their curves."""

import contextlib
import dataclasses
import itertools
import os
import time
from collections.abc import Iterator, Sequence

from shiftbench.core import atomic, devices, progress
from shiftbench.core.errors import InputError
from shiftbench.methods.training import loop
from shiftbench.methods.training.loop import Trained, TrainState
from shiftbench.methods.training.recipe import Recipe
from shiftbench.runner.identity import network_key
from shiftbench.runner.plan import Job
from shiftbench.store import training_log
from shiftbench.store.cache import CacheMiss
from shiftbench.store.locks import Locks

LOG_SECONDS = 5.0


def checkpoint_seconds() -> float:
    text = os.environ.get("SHIFTBENCH_CHECKPOINT_SECONDS") or "60"
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise InputError(f"SHIFTBENCH_CHECKPOINT_SECONDS must be a number of at least 0; got '{text}'.")


@dataclasses.dataclass(frozen=True)
class Wanted:
    """A network, and each job that needs it with its number among that job's networks."""

    key: str
    users: list[tuple[Job, int]]


class Trainer:
    """Of the networks of one program, for jobs that agree on the data and the results folder."""

    def __init__(self, wanted: dict[Recipe, Wanted]) -> None:
        self.wanted = wanted
        job, _ = next(iter(wanted.values())).users[0]
        self.data, self.cache, self.paths = job.data, job.cache, job.paths
        self.name = f"{job.run.labels.network} ({job.run.labels.method})"

    def train(self) -> Iterator[tuple[Job, Exception]]:
        """Store the networks that no other process has claimed; yields the jobs that fail."""
        waiting = dict.fromkeys(self.wanted)
        while waiting:
            with Locks(self.paths.locks) as locks:
                errors: dict[Recipe, Exception] = {}
                try:
                    if not (wave := self._claim(list(waiting), locks)):
                        return
                    errors = self._train(wave, locks)
                except atomic.Unwritable:
                    raise
                except Exception as error:  # The fault lies in the program, which all share.
                    errors = dict.fromkeys(waiting, error)
            for recipe in list(waiting):
                if recipe in errors:
                    yield from ((job, errors[recipe]) for job, _ in self.wanted[recipe].users)
                if recipe in errors or self.stored(recipe):
                    del waiting[recipe]

    def _claim(self, waiting: list[Recipe], locks: Locks) -> list[TrainState]:
        """As many cohorts as the hardware runs at a time. One with a checkpoint stays as it was."""
        cohorts = loop.cohorts(waiting, self.data)
        room = devices.at_once(len(cohorts))
        most = sum(map(len, cohorts[:room]))
        free = list(itertools.islice((x for x in waiting if self._take(x, locks)), most))
        wave: list[TrainState] = []
        for recipe in free:
            if len(wave) < room and not any(recipe in each.recipes for each in wave):
                with contextlib.suppress(CacheMiss):
                    wave.append(self.cache.checkpoint(self.key(recipe), recipe, self.data))
        resumed = [recipe for each in wave for recipe in each.recipes]
        for recipe in resumed:
            self._take(recipe, locks)
        if fresh := [recipe for recipe in free if recipe not in resumed]:
            cohorts = loop.cohorts(fresh, self.data)[: room - len(wave)]
            wave += [loop.start(cohort, self.data) for cohort in cohorts]
        for recipe in set(free).difference(*(each.recipes for each in wave)):
            locks.release(self.key(recipe))
        return wave

    def _take(self, recipe: Recipe, locks: Locks) -> bool:
        """The network is looked for again under the claim: its last holder may have stored it."""
        if self.stored(recipe) or not locks.acquire(self.key(recipe)):
            return False
        if self.stored(recipe):
            locks.release(self.key(recipe))
        return self.key(recipe) in locks.held

    def _train(self, wave: Sequence[TrainState], locks: Locks) -> dict[Recipe, Exception]:
        keeper = _Keeper(self, wave)
        recipes = [recipe for each in wave for recipe in each.recipes]
        first = min(each.epoch for each in wave)
        verb = "Resuming" if any(each.epoch for each in wave) else "Training"
        title = f"{verb} {len(recipes)} × {self.name}"
        try:
            with progress.bar(title, recipes[0].training.epochs, first) as advance:

                def on_epoch(now: Sequence[TrainState]) -> None:
                    keeper.update(now)
                    latest = [curve[-1] for each in now for curve in each.losses]
                    advance(f"loss {sum(latest) / len(latest):.4f}")

                results = dict(zip(recipes, loop.resume(wave, self.data, on_epoch), strict=True))
            keeper.log()
            for index, each in enumerate(keeper.latest):
                trained = [x for x in map(results.get, each.recipes) if isinstance(x, Trained)]
                # It keeps a cohort together until all are stored, and a divergence from recurring.
                if len(each.recipes) > 1 or not trained:
                    keeper.save(index)
                for member in reversed(trained):
                    if (key := self.key(member.recipe)) in locks.held:
                        self.cache.put_network(key, member)
                if self.stored(each.recipes[0]):
                    atomic.remove(self.paths.checkpoint(self.key(each.recipes[0])))
        except (KeyboardInterrupt, SystemExit):
            with contextlib.suppress(atomic.Unwritable):
                keeper.save_all()
            raise
        return {recipe: x for recipe, x in results.items() if not isinstance(x, Trained)}

    def key(self, recipe: Recipe) -> str:
        """A checkpoint's cohort may hold networks that none of our jobs needs."""
        return self.wanted[recipe].key if recipe in self.wanted else network_key(recipe, self.data)

    def stored(self, recipe: Recipe) -> bool:
        return self.paths.network(self.key(recipe)).exists()


class _Keeper:
    """Writes the checkpoints and curves of a wave whenever enough time has passed."""

    def __init__(self, trainer: Trainer, wave: Sequence[TrainState]) -> None:
        self.trainer, self.latest = trainer, wave
        self.saved_epochs = [each.epoch for each in wave]
        self.next_save = time.monotonic() + checkpoint_seconds()
        self.next_log = time.monotonic() + LOG_SECONDS

    def update(self, wave: Sequence[TrainState]) -> None:
        self.latest = wave
        if time.monotonic() >= self.next_save and not all(each.finished for each in wave):
            self.save_all()
        elif time.monotonic() >= self.next_log:
            self.log()

    def save_all(self) -> None:
        for index in range(len(self.latest)):
            self.save(index)
        self.log()
        self.next_save = time.monotonic() + checkpoint_seconds()

    def save(self, index: int) -> None:
        each = self.latest[index]
        first = each.recipes[0]
        if each.epoch > self.saved_epochs[index] and not self.trainer.stored(first):
            self.trainer.cache.put_checkpoint(self.trainer.key(first), each)
            self.saved_epochs[index] = each.epoch

    def log(self) -> None:
        """Each curve is written whole, so long ones go out more rarely: in 2% of the time."""
        began = time.monotonic()
        for each in self.latest:
            for recipe, losses in zip(each.recipes, each.losses, strict=True):
                if losses and (wanted := self.trainer.wanted.get(recipe)):
                    for job, number in wanted.users:
                        training_log.write(job.folder, number, losses)
        self.next_log = time.monotonic() + max(LOG_SECONDS, 50 * (time.monotonic() - began))


def trainers(jobs: Sequence[Job]) -> list[Trainer]:
    """For the networks of `jobs` that the cache lacks."""
    groups: dict[object, dict[Recipe, Wanted]] = {}
    for job in jobs:
        for number, (recipe, key) in enumerate(zip(job.recipes, job.networks, strict=True)):
            if not job.paths.network(key).exists():
                wanted = groups.setdefault((job.data, job.paths, recipe.program()), {})
                wanted.setdefault(recipe, Wanted(key, [])).users.append((job, number))
    return [Trainer(wanted) for wanted in groups.values()]
