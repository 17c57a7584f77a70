"""The one training loop: data on the device, and many steps in each compiled call."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from shiftbench.datasets.dataset import Dataset, Split
from shiftbench.datasets.errors import InputError
from shiftbench.methods import feeding, parallel
from shiftbench.methods.layers import Mode
from shiftbench.methods.likelihood import likelihood_of
from shiftbench.methods.networks.network import Network
from shiftbench.methods.recipe import Recipe
from shiftbench.methods.step import State, Stepper, blueprint

BLOW_UP = 100
"""An epoch whose loss is this many times the untrained network's has diverged."""


@dataclasses.dataclass(frozen=True)
class Trained:
    """`seconds` is this network's share of the training time, without compilation."""

    recipe: Recipe
    network: Network
    collected: Any
    seconds: float


def train(
    recipes: Sequence[Recipe], data: Dataset, on_epoch: Callable[[float], None] = lambda loss: None
) -> list[Trained | InputError]:
    """Train recipes that differ only in seed and member; `on_epoch` gets their mean loss.

    One that diverges gives an error in place of its network, and does not harm the others. On a
    CPU each member runs alone, so it does not depend on which others are trained with it.
    """
    (program,) = {recipe.program() for recipe in recipes}
    stepper = Stepper(program, data.task, len(data.train))
    example = jax.ShapeDtypeStruct((1, *data.task.shape), np.float32)
    batched = parallel.batches_well(
        lambda network, x: network(x, Mode()), blueprint(program, data.task), example
    )
    encoded = likelihood_of(data.task).encode(np.asarray(data.train.labels))
    pieces = feeding.feeder(Split(data.train.inputs, encoded), recipes)
    states = [_initial(stepper, recipe.keys()) for recipe in recipes]
    groups = [parallel.stack(states)] if batched else states

    errors: dict[Recipe, InputError] = {}
    seconds = 0.0
    for epoch in range(program.training.epochs):
        parts = []
        for inputs, labels, batches in pieces(epoch):
            orders = [batches] if batched else list(batches)
            advance = _advance.lower(
                stepper, batched, groups[0], inputs, labels, orders[0]
            ).compile()
            start = time.perf_counter()
            calls = [
                (group, inputs, labels, order) for group, order in zip(groups, orders, strict=True)
            ]
            results = parallel.run_each(functools.partial(_call, advance), calls)
            seconds += time.perf_counter() - start
            groups = [group for group, _ in results]
            parts.append(np.vstack([losses for _, losses in results]))
        losses = np.hstack(parts).tolist()
        if epoch == 0:
            limits = [BLOW_UP * (1 + abs(steps[0])) for steps in losses]
        means = [sum(steps) / len(steps) for steps in losses]
        for recipe, loss, limit in zip(recipes, means, limits, strict=True):
            if not abs(loss) < limit:
                sign = f"the loss of member {recipe.member} was {loss:.3g} in epoch {epoch + 1}"
                errors.setdefault(recipe, diverged(recipe, sign))
        if len(errors) == len(recipes):
            break
        on_epoch(sum(means) / len(means))

    states = parallel.unstack(groups[0]) if batched else groups
    return [
        errors.get(recipe) or _trained(stepper, recipe, state, seconds / len(recipes))
        for recipe, state in zip(recipes, states, strict=True)
    ]


def outline(recipe: Recipe, data: Dataset) -> Trained:
    """What `train` would give, with shapes in place of arrays."""
    stepper = Stepper(recipe.program(), data.task, len(data.train))
    return _trained(stepper, recipe, _initial.eval_shape(stepper, recipe.keys()), 0.0)


def diverged(recipe: Recipe, sign: str) -> InputError:
    rate = recipe.training.learning_rate
    return InputError(f"Training diverged: {sign}. Lower train.learning_rate, which is {rate:g}.")


def _trained(stepper: Stepper, recipe: Recipe, state: State, seconds: float) -> Trained:
    return Trained(recipe, stepper.network(state.params, state.buffers), state.collected, seconds)


_initial = jax.jit(Stepper.initial, static_argnums=0)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _advance(stepper: Stepper, batched: bool, *arguments: Any) -> tuple[State, jax.Array]:
    each = jax.vmap(stepper.advance, in_axes=(0, None, None, 0)) if batched else stepper.advance
    return each(*arguments)


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(*arguments)
