"""The one driver of training: which cohorts run together, and who is told of the results."""

import itertools
from collections.abc import Sequence

from shiftbench.core import devices
from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import Dataset
from shiftbench.methods.training import loop
from shiftbench.methods.training.loop import Trained, TrainState, members_of
from shiftbench.methods.training.recipe import Recipe


class Supervisor:
    """Says which networks `drive` may train, and receives them. This one keeps them in memory.

    The runner's own locks them against other processes, and stores checkpoints and networks.
    """

    def __init__(self) -> None:
        self.results: dict[Recipe, Trained | InputError] = {}

    def reserve(self, recipe: Recipe) -> bool:
        """Whether the network is still to be trained, and by this process."""
        return True

    def release(self, recipe: Recipe) -> None:
        """Give up a reservation."""

    def checkpoint(self, recipe: Recipe) -> TrainState | None:
        """The stored state of the cohort that begins with `recipe`."""
        return None

    def run(self, wave: Sequence[TrainState], data: Dataset) -> None:
        self.results |= zip(members_of(wave), loop.resume(wave, data), strict=True)


def train(recipes: Sequence[Recipe], data: Dataset) -> list[Trained | InputError]:
    """Train from the start and in memory; a result for each recipe."""
    supervisor = Supervisor()
    drive(recipes, data, supervisor)
    return [supervisor.results[recipe] for recipe in recipes]


def drive(recipes: Sequence[Recipe], data: Dataset, supervisor: Supervisor) -> None:
    """Train in waves, each of as many cohorts of one program as the hardware runs at a time."""
    for program in dict.fromkeys(recipe.program() for recipe in recipes):
        waiting = [recipe for recipe in dict.fromkeys(recipes) if recipe.program() == program]
        while waiting and (wave := _next_wave(waiting, data, supervisor)):
            supervisor.run(wave, data)
            waiting = [recipe for recipe in waiting if recipe not in members_of(wave)]


def _next_wave(waiting: list[Recipe], data: Dataset, supervisor: Supervisor) -> list[TrainState]:
    """Reserve and start a wave. A cohort with a checkpoint keeps the members that it had."""
    planned = loop.cohorts(waiting, data)
    room = devices.at_once(len(planned))
    count = sum(map(len, planned[:room]))
    reserved = list(itertools.islice(filter(supervisor.reserve, waiting), count))
    wave: list[TrainState] = []
    for recipe in reserved:
        is_open = len(wave) < room and recipe not in members_of(wave)
        if is_open and (state := supervisor.checkpoint(recipe)):
            wave.append(state)
            for member in state.recipes:
                supervisor.reserve(member)
    if fresh := [recipe for recipe in reserved if recipe not in members_of(wave)]:
        wave += [
            loop.start(cohort, data) for cohort in loop.cohorts(fresh, data)[: room - len(wave)]
        ]
    for recipe in set(reserved) - set(members_of(wave)):
        supervisor.release(recipe)
    return wave
