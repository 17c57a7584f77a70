"""Train the networks that jobs lack, under locks, and save them with checkpoints and curves."""

import contextlib
import os
import time
from collections.abc import Sequence

from shiftbench.core import atomic, progress
from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import Dataset
from shiftbench.methods.training import driver, loop
from shiftbench.methods.training.loop import Trained, TrainState
from shiftbench.methods.training.recipe import Recipe
from shiftbench.runner.identity import network_key
from shiftbench.runner.plan import Job
from shiftbench.store import training_log
from shiftbench.store.cache import CacheMiss
from shiftbench.store.locks import Locks

LOG_SECONDS = 5.0

Users = dict[Recipe, list[tuple[Job, int]]]
"""The jobs that need each network, and its number among each job's networks."""


def checkpoint_seconds() -> float:
    text = os.environ.get("SHIFTBENCH_CHECKPOINT_SECONDS") or "60"
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise InputError(f"SHIFTBENCH_CHECKPOINT_SECONDS must be a number of at least 0; got '{text}'.")


def train_missing(jobs: Sequence[Job]) -> dict[Job, Exception]:
    """Train and store the networks that no other process has locked; gives the jobs that fail."""
    groups: dict[object, Users] = {}
    for job in jobs:
        for number, (recipe, key) in enumerate(zip(job.recipes, job.networks, strict=True)):
            if not job.paths.network(key).exists():
                users = groups.setdefault((job.data, job.paths, recipe.program()), {})
                users.setdefault(recipe, []).append((job, number))
    failed: dict[Job, Exception] = {}
    for users in groups.values():
        for recipe, error in _Trainer(users).train().items():
            failed |= {job: error for job, _ in users.get(recipe, ())}
    return failed


class _Trainer(driver.Supervisor):
    """Supervises the networks of one program, for one data set and results folder."""

    def __init__(self, users: Users) -> None:
        self.users = users
        self.job, _ = next(iter(users.values()))[0]
        self.locks = Locks(self.job.paths.locks)
        self.errors: dict[Recipe, Exception] = {}

    def train(self) -> dict[Recipe, Exception]:
        with self.locks:
            try:
                driver.drive(list(self.users), self.job.data, self)
            except atomic.Unwritable:
                raise
            except Exception as error:  # The fault lies in the program, which all share.
                return {x: error for x in self.users if not self._is_stored(x)} | self.errors
        return self.errors

    def reserve(self, recipe: Recipe) -> bool:
        if self._is_stored(recipe) or not self.locks.acquire(self._key(recipe)):
            return False
        if self._is_stored(recipe):  # By the lock's last holder.
            self.release(recipe)
        return self._key(recipe) in self.locks.held

    def release(self, recipe: Recipe) -> None:
        self.locks.release(self._key(recipe))

    def checkpoint(self, recipe: Recipe) -> TrainState | None:
        with contextlib.suppress(CacheMiss):
            return self.job.cache.checkpoint(self._key(recipe), recipe, self.job.data)
        return None

    def run(self, wave: Sequence[TrainState], data: Dataset) -> None:
        self.wave, self.saved_epochs = wave, {each.recipes: each.epoch for each in wave}
        next_save = time.monotonic() + checkpoint_seconds()
        self.next_log = time.monotonic() + LOG_SECONDS

        def on_epoch(now: Sequence[TrainState]) -> None:
            nonlocal next_save
            self.wave = now
            if time.monotonic() >= next_save and not all(each.finished for each in now):
                self._save_all()
                next_save = time.monotonic() + checkpoint_seconds()
            elif time.monotonic() >= self.next_log:
                self._log()
            latest = [curve[-1] for each in now for curve in each.losses]
            advance(f"loss {sum(latest) / len(latest):.4f}")

        recipes, labels = loop.members_of(wave), self.job.run.labels
        verb = "Resuming" if any(each.epoch for each in wave) else "Training"
        title = f"{verb} {len(recipes)} × {labels.network} ({labels.method})"
        first_epoch = min(each.epoch for each in wave)
        try:
            with progress.bar(title, recipes[0].training.epochs, first_epoch) as advance:
                results = dict(zip(recipes, loop.resume(wave, data, on_epoch), strict=True))
            self._store(results)
        except (KeyboardInterrupt, SystemExit):
            with contextlib.suppress(atomic.Unwritable):
                self._save_all()
            raise
        self.locks.release_all()

    def _store(self, results: dict[Recipe, Trained | InputError]) -> None:
        self._log()
        self.errors |= {recipe: x for recipe, x in results.items() if isinstance(x, InputError)}
        for each in self.wave:
            trained = [x for x in map(results.get, each.recipes) if isinstance(x, Trained)]
            # This keeps a cohort together until all are stored, and a divergence from recurring.
            if len(each.recipes) > 1 or not trained:
                self._save(each)
            for member in reversed(trained):
                if (key := self._key(member.recipe)) in self.locks.held:
                    self.job.cache.put_network(key, member)
            if self._is_stored(each.recipes[0]):
                atomic.remove(self.job.paths.checkpoint(self._key(each.recipes[0])))

    def _save_all(self) -> None:
        for each in self.wave:
            self._save(each)
        self._log()

    def _save(self, state: TrainState) -> None:
        first = state.recipes[0]
        if state.epoch > self.saved_epochs[state.recipes] and not self._is_stored(first):
            self.job.cache.put_checkpoint(self._key(first), state)
            self.saved_epochs[state.recipes] = state.epoch

    def _log(self) -> None:
        """Write the loss curves. Each is written whole, so long ones go out more rarely."""
        began = time.monotonic()
        for each in self.wave:
            for recipe, losses in zip(each.recipes, each.losses, strict=True):
                for job, number in self.users.get(recipe, ()):
                    training_log.write(job.folder, number, losses)
        self.next_log = time.monotonic() + max(LOG_SECONDS, 50 * (time.monotonic() - began))

    def _key(self, recipe: Recipe) -> str:
        if recipe not in self.users:  # A checkpoint's cohort may hold other jobs' networks.
            return network_key(recipe, self.job.data)
        job, number = self.users[recipe][0]
        return job.networks[number]

    def _is_stored(self, recipe: Recipe) -> bool:
        return self.job.paths.network(self._key(recipe)).exists()
