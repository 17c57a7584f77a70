"""The one training loop: data on the device, a whole epoch in each compiled call."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import nnx

from shiftbench.datasets.dataset import Dataset, Task, to_unit_range
from shiftbench.datasets.errors import InputError
from shiftbench.methods import parallel
from shiftbench.methods.layers import Mode
from shiftbench.methods.networks.network import Network
from shiftbench.methods.recipe import Recipe

BLOW_UP = 100
"""An epoch whose loss is this many times the untrained network's has diverged."""


@dataclasses.dataclass(frozen=True)
class Trained:
    """`seconds` is this network's share of the training time, without compilation."""

    recipe: Recipe
    network: Network
    seconds: float


class State(NamedTuple):
    """What one member carries from step to step."""

    params: nnx.State
    buffers: nnx.State
    optimizer: optax.OptState
    key: jax.Array


def train(
    recipes: Sequence[Recipe], data: Dataset, on_epoch: Callable[[float], None] = lambda loss: None
) -> list[Trained | InputError]:
    """Train recipes that differ only in seed and member; `on_epoch` gets their mean loss.

    One that diverges gives an error in place of its network, and does not harm the others.

    On a CPU each member runs alone, so it does not depend on which others are trained with it.
    An accelerator runs them as one batched program.
    """
    (program,) = {recipe.program() for recipe in recipes}
    loop = _loop(program, data.task, len(data.train), batched=not parallel.on_cpu())
    examples = jax.device_put((data.train.inputs, data.train.labels))
    states = [loop.initial(recipe.keys()) for recipe in recipes]
    groups = [parallel.stack(states)] if loop.batched else states
    epoch = loop.epoch.lower(groups[0], *examples).compile()

    errors: dict[Recipe, InputError] = {}
    start = time.perf_counter()
    for number in range(1, program.training.epochs + 1):
        results = parallel.run_each(lambda group: epoch(group, *examples), groups)
        groups = [group for group, _ in results]
        losses = np.vstack([losses for _, losses in results]).tolist()
        if number == 1:
            limits = [BLOW_UP * (1 + abs(steps[0])) for steps in losses]
        means = [sum(steps) / len(steps) for steps in losses]
        for recipe, loss, limit in zip(recipes, means, limits, strict=True):
            if not abs(loss) < limit:
                sign = f"the loss of member {recipe.member} was {loss:.3g} in epoch {number}"
                errors.setdefault(recipe, diverged(recipe, sign))
        if len(errors) == len(recipes):
            break
        on_epoch(sum(means) / len(means))
    seconds = (time.perf_counter() - start) / len(recipes)

    states = parallel.unstack(groups[0]) if loop.batched else groups
    return [
        errors.get(recipe) or Trained(recipe, nnx.merge(loop.graph, params, buffers), seconds)
        for recipe, (params, buffers, *_) in zip(recipes, states, strict=True)
    ]


@functools.cache
def blueprint(program: Recipe, task: Task) -> Network:
    """The network with shapes in place of weights. Raises if it does not suit the task."""
    return nnx.eval_shape(lambda: _build(program, task, jax.random.key(0)))


def _build(program: Recipe, task: Task, key: jax.Array) -> Network:
    return Network(program.architecture, task, program.layers, nnx.Rngs(key))


class _Loop(NamedTuple):
    graph: nnx.GraphDef[Network]
    initial: Callable[[jax.Array], State]
    epoch: Any
    batched: bool


@functools.cache
def _loop(program: Recipe, task: Task, examples: int, *, batched: bool) -> _Loop:
    """The compiled functions that all seeds and members of `program` share."""
    graph = nnx.graphdef(blueprint(program, task))
    batch_size = min(program.training.batch_size, examples)
    steps = examples // batch_size
    optimizer = program.training.transformation(steps * program.training.epochs)

    def initial(keys: jax.Array) -> State:
        network = _build(program, task, keys[0])
        params, buffers = nnx.state(network, nnx.Param), nnx.state(network, nnx.Not(nnx.Param))
        return State(params, buffers, optimizer.init(params), keys[1])

    def step(state: State, images: jax.Array, labels: jax.Array) -> tuple[State, jax.Array]:
        key, noise_key = jax.random.split(state.key)

        def loss_of(params: nnx.State) -> tuple[jax.Array, nnx.State]:
            network = nnx.merge(graph, params, state.buffers, copy=True)
            loss = program.objective(network, images, labels, Mode(noise_key, training=True))
            return loss, nnx.state(network, nnx.Not(nnx.Param))

        (loss, buffers), gradient = jax.value_and_grad(loss_of, has_aux=True)(state.params)
        updates, moments = optimizer.update(gradient, state.optimizer, state.params)
        return State(optax.apply_updates(state.params, updates), buffers, moments, key), loss

    def epoch(state: State, inputs: jax.Array, labels: jax.Array) -> tuple[State, jax.Array]:
        key, order_key = jax.random.split(state.key)
        order = jax.random.permutation(order_key, examples)[: steps * batch_size]
        return jax.lax.scan(
            lambda state, ids: step(state, to_unit_range(inputs[ids]), labels[ids]),
            state._replace(key=key),
            order.reshape(steps, batch_size),
        )

    each = jax.vmap(epoch, in_axes=(0, None, None)) if batched else epoch
    return _Loop(graph, jax.jit(initial), jax.jit(each), batched)


def diverged(recipe: Recipe, sign: str) -> InputError:
    rate = recipe.training.learning_rate
    return InputError(f"Training diverged: {sign}. Lower train.learning_rate, which is {rate:g}.")
