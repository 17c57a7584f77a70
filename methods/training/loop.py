"""The one training loop: data on the devices, and many steps in each compiled call."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shiftbench.core import devices
from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import Dataset, Split, to_unit_range
from shiftbench.methods.networks.layers import Mode
from shiftbench.methods.networks.network import Network
from shiftbench.methods.predictions.likelihood import likelihood_of
from shiftbench.methods.training import memory
from shiftbench.methods.training.batches import (
    Feeder,
    Piece,
    abstract_piece,
    batch_shape,
    feeder,
    is_resident,
)
from shiftbench.methods.training.recipe import Recipe
from shiftbench.methods.training.step import State, Stepper, abstract_network

BLOW_UP = 100
"""An epoch whose loss is this many times the untrained network's has diverged."""

Cohort = tuple[Recipe, ...]
"""Recipes of one program that run in one compiled call."""


@dataclasses.dataclass(frozen=True)
class Trained:
    """A trained network, and what its recipe's collector has kept.

    `seconds` is this network's share of the training time, without compilation.
    `losses` holds each epoch's mean loss.
    """

    recipe: Recipe
    network: Network
    collected: Any
    seconds: float
    losses: tuple[float, ...] = ()


@dataclasses.dataclass(frozen=True)
class TrainState:
    """A cohort between two epochs. Nothing in it depends on the number of devices.

    Members lie along the first axis of each array in `state`. For each member, `losses` holds the
    finished epochs' mean losses, and `first_losses` the loss of the first step, once it is taken.
    """

    recipes: Cohort
    state: State
    losses: Sequence[Sequence[float]]
    first_losses: Sequence[float] = ()
    seconds: float = 0.0

    @property
    def epoch(self) -> int:
        return len(self.losses[0])

    @property
    def finished(self) -> bool:
        """After the last epoch, or after one in which every member diverged."""
        if self.epoch in (0, self.recipes[0].training.epochs):
            return self.epoch > 0
        return not any(self._sound(index, -1) for index in range(len(self.recipes)))

    def error(self, index: int) -> InputError | None:
        """Why the member at `index` is of no use, if it has diverged."""
        recipe = self.recipes[index]
        for epoch, loss in enumerate(self.losses[index]):
            if not self._sound(index, epoch):
                sign = f"the loss of member {recipe.member} was {loss:.3g} in epoch {epoch + 1}"
                return diverged(recipe, sign)
        return None

    def _sound(self, index: int, epoch: int) -> bool:
        return abs(self.losses[index][epoch]) < BLOW_UP * (1 + abs(self.first_losses[index]))


def members_of(wave: Sequence[TrainState]) -> list[Recipe]:
    return [recipe for each in wave for recipe in each.recipes]


def cohorts(recipes: Sequence[Recipe], data: Dataset) -> list[Cohort]:
    """Recipes of one program, in order, grouped as suits this hardware.

    On a CPU each member runs alone, so it does not depend on which others are trained with it.
    A cohort that would not fit the devices' memory is halved, and a single such member refused.
    """
    sizes = _sizes(_stepper(recipes, data), data, len(recipes))
    ends = np.cumsum(sizes)
    return [tuple(recipes[end - size : end]) for size, end in zip(sizes, ends, strict=True)]


def start(cohort: Cohort, data: Dataset) -> TrainState:
    """Initialise a cohort's networks and optimisers."""
    stepper = _stepper(cohort, data)
    keys = [recipe.keys() for recipe in cohort]
    lowered = _initial.lower(stepper, layout_of(stepper, cohort), keys)
    return TrainState(cohort, devices.compiled_to_run_once(lowered)(keys), [()] * len(cohort))


def abstract_state(cohort: Cohort, data: Dataset) -> TrainState:
    """The result of `start`, with shapes in place of arrays."""
    state = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((len(cohort), *x.shape), x.dtype),
        _abstract_member(_stepper(cohort, data)),
    )
    return TrainState(cohort, state, [()] * len(cohort))


def resume(
    wave: Sequence[TrainState],
    data: Dataset,
    on_epoch: Callable[[Sequence[TrainState]], None] = lambda wave: None,
) -> list[Trained | InputError]:
    """Train cohorts of one program to the end, each from its own epoch; a result for each recipe.

    `on_epoch` gets all of them, in order, whenever the unfinished ones have gained an epoch. A
    member that diverges gives an error in place of its network, and does not harm the others.
    """
    stepper = _stepper(members_of(wave), data)
    for each in wave:  # A checkpoint may come from a larger device.
        if not each.finished and (error := _too_large(stepper, data, len(each.recipes))):
            raise error
    pieces = feeder(_encoded(data), stepper.program, len(members_of(wave)))
    layouts = {len(each.recipes): layout_of(stepper, each.recipes) for each in wave}
    current = [
        dataclasses.replace(each, state=layouts[len(each.recipes)].place(each.state))
        for each in wave
    ]
    while active := {index: each for index, each in enumerate(current) if not each.finished}:
        moved = _epoch(stepper, layouts, list(active.values()), pieces, is_resident(data.train))
        later = dict(zip(active, moved, strict=True))
        current = [later.get(index, each) for index, each in enumerate(current)]
        on_epoch(current)
    return [result for each in current for result in _results(stepper, each)]


def abstract_trained(recipe: Recipe, data: Dataset) -> Trained:
    """One result of `train`, with shapes in place of arrays."""
    stepper = _stepper([recipe], data)
    state = _abstract_member(stepper)
    return Trained(recipe, stepper.network(state.params, state.buffers), state.collected, 0.0)


def first_step(program: Recipe, data: Dataset) -> tuple[Any, ...]:
    """A function that builds, trains and applies the network once, then its arguments."""
    abstract_network.cache_clear()
    stepper = _stepper([program], data)

    def run(keys: jax.Array, inputs: jax.Array, labels: jax.Array) -> Any:
        batches = jnp.arange(len(inputs))[None]
        state, loss = stepper.advance(stepper.initial(keys), inputs, labels, batches)
        network, example = stepper.network(state.params, state.buffers), to_unit_range(inputs)
        return state, loss, network(example, Mode()), network(example, Mode(keys[2]))

    size = batch_shape(program, len(data.train))[1]
    labels = likelihood_of(data.task).encode(np.asarray(data.train.labels))
    return run, program.keys(), data.train.inputs[:size], labels[:size]


def layout_of(stepper: Stepper, cohort: Cohort) -> devices.Layout:
    return devices.Layout.of(len(cohort), _per_device(stepper))


def diverged(recipe: Recipe, sign: str) -> InputError:
    rate = recipe.training.learning_rate
    return InputError(f"Training diverged: {sign}. Lower train.learning_rate, which is {rate:g}.")


def _sizes(stepper: Stepper, data: Dataset, members: int) -> list[int]:
    sizes = []
    for size in devices.cohort_sizes(members, _per_device(stepper)):
        if not (error := _too_large(stepper, data, size)):
            sizes.append(size)
        elif size == 1:
            raise error
        else:
            sizes += _sizes(stepper, data, size - size // 2) + _sizes(stepper, data, size // 2)
    return sizes


def _too_large(stepper: Stepper, data: Dataset, members: int) -> InputError | None:
    """Why a cohort of this size cannot train. JAX keeps the compiled step for the training."""
    if (limit := devices.memory_limit()) is None:
        return None
    cohort, split = (stepper.program,) * members, _encoded(data)
    layout = layout_of(stepper, cohort)
    state = layout.abstract(abstract_state(cohort, data).state)
    piece = abstract_piece(split, stepper.program, members)
    resident = is_resident(split)
    step = (advance if resident else advance_in_place).lower(stepper, layout, state, piece)
    needs = memory.needed(step, state, piece, resident=resident)
    return memory.refusal(stepper.program, needs, limit) if needs > limit else None


def _encoded(data: Dataset) -> Split:
    return Split(data.train.inputs, likelihood_of(data.task).encode(np.asarray(data.train.labels)))


def _epoch(
    stepper: Stepper,
    by_size: dict[int, devices.Layout],
    active: Sequence[TrainState],
    pieces: Feeder,
    resident: bool,
) -> list[TrainState]:
    layouts = [by_size[len(each.recipes)] for each in active]
    states, parts, seconds = [each.state for each in active], [], 0.0
    if not resident:  # An interrupt saves the last epoch's state, so the pieces update a copy.
        states = jax.device_put(states, may_alias=False)
    step = advance if resident else advance_in_place
    for fed in zip(*(pieces(each.recipes, each.epoch) for each in active), strict=True):
        calls = list(zip(layouts, states, fed, strict=True))
        alike = {call[0]: call for call in calls}
        programs = {key: step.lower(stepper, *call).compile() for key, call in alike.items()}
        ready = [functools.partial(programs[layout], *rest) for layout, *rest in calls]
        began = time.perf_counter()
        results = devices.run_each(lambda call: call(), ready)
        seconds += time.perf_counter() - began
        states = [state for state, _ in results]
        parts.append([losses for _, losses in results])
    share = seconds / len(members_of(active))
    return [
        _after(each, state, np.hstack(losses).tolist(), share * len(each.recipes))
        for each, state, *losses in zip(active, states, *parts, strict=True)
    ]


def _after(
    before: TrainState, state: State, losses: list[list[float]], seconds: float
) -> TrainState:
    """One epoch later, in which each member's steps had `losses`."""
    pairs = zip(before.losses, losses, strict=True)
    return TrainState(
        before.recipes,
        state,
        [(*curve, sum(steps) / len(steps)) for curve, steps in pairs],
        before.first_losses or [steps[0] for steps in losses],
        before.seconds + seconds,
    )


def _results(stepper: Stepper, progress: TrainState) -> list[Trained | InputError]:
    state, seconds = progress.state, progress.seconds / len(progress.recipes)
    kept = devices.unstack((state.params, state.buffers, state.collected))
    members = zip(progress.recipes, kept, progress.losses, strict=True)
    return [
        progress.error(index)
        or _nan_weights(recipe, params)
        or Trained(recipe, stepper.network(params, buffers), collected, seconds, tuple(losses))
        for index, (recipe, (params, buffers, collected), losses) in enumerate(members)
    ]


def _nan_weights(recipe: Recipe, params: Any) -> InputError | None:
    """The loss may not show them: on a CPU, a ReLU that is fused into a mean turns NaN into 0."""
    if any(np.isnan(np.asarray(x)).any() for x in jax.tree.leaves(params)):
        return diverged(recipe, f"member {recipe.member} ended with weights that are NaN")
    return None


def _stepper(recipes: Sequence[Recipe], data: Dataset) -> Stepper:
    (program,) = {recipe.program() for recipe in recipes}
    return Stepper(program, data.task, len(data.train))


def _per_device(stepper: Stepper) -> int:
    example = jax.ShapeDtypeStruct((1, *stepper.task.shape), np.float32)
    network = abstract_network(stepper.program, stepper.task)
    return devices.members_per_device(_forward, network, example)


def _forward(network: Network, inputs: jax.Array) -> jax.Array:
    return network(inputs, Mode())


def _abstract_member(stepper: Stepper) -> State:
    return _member.eval_shape(stepper, stepper.program.keys())


_member = jax.jit(Stepper.initial, static_argnums=0)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _initial(stepper: Stepper, layout: devices.Layout, keys: list[jax.Array]) -> State:
    return layout.map(functools.partial(_member, stepper), jnp.stack(keys))


def _advance(
    stepper: Stepper, layout: devices.Layout, state: State, piece: Piece
) -> tuple[State, jax.Array]:
    """A cohort's state after the steps of a piece, and their losses [M, steps]."""

    def member(own: tuple[State, jax.Array], inputs: jax.Array, labels: jax.Array) -> Any:
        before, batches = own
        return stepper.advance(before, inputs, labels, batches, layout.take)

    return layout.map(member, (state, piece.batches), piece.inputs, piece.labels)


advance = jax.jit(_advance, static_argnums=(0, 1))
advance_in_place = jax.jit(_advance, static_argnums=(0, 1), donate_argnums=2)
"""For an epoch in pieces. One in a single call gains nothing, as its first state must be kept."""
