"""One member's state, and the pure functions that start and advance it."""

import contextlib
import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from shiftbench.core import devices
from shiftbench.datasets.dataset import Task, to_unit_range
from shiftbench.methods.networks.layers import Mode
from shiftbench.methods.networks.network import Network
from shiftbench.methods.objective import Batch, Step
from shiftbench.methods.predictions.likelihood import likelihood_of
from shiftbench.methods.training import augmentation
from shiftbench.methods.training.batches import batch_shape
from shiftbench.methods.training.recipe import Recipe


class State(NamedTuple):
    """`objective_state` is the objective's own, and `collected` the collector's."""

    params: nnx.State
    buffers: nnx.State
    optimizer: optax.OptState
    objective_state: Any
    collected: Any
    step: jax.Array
    key: jax.Array


@functools.cache
def abstract_network(program: Recipe, task: Task) -> Network:
    """The network with shapes in place of weights. Raises if it does not suit the task."""
    return nnx.eval_shape(lambda: _build(program, task, jax.random.key(0)))


def _build(program: Recipe, task: Task, key: jax.Array) -> Network:
    return Network(program.architecture, task, program.layers, nnx.Rngs(key))


@dataclasses.dataclass(frozen=True)
class Stepper:
    """Equal for all seeds and members of a program, so that they share each compilation."""

    program: Recipe
    task: Task
    examples: int

    @property
    def total_steps(self) -> int:
        return batch_shape(self.program, self.examples)[0] * self.program.training.epochs

    def network(self, params: nnx.State, buffers: nnx.State) -> Network:
        graph = nnx.graphdef(abstract_network(self.program, self.task))
        return nnx.merge(graph, params, buffers, copy=True)

    def initial(self, keys: jax.Array) -> State:
        network = _build(self.program, self.task, keys[0])
        params, buffers = nnx.state(network, nnx.Param), nnx.state(network, nnx.Not(nnx.Param))
        return State(
            params,
            buffers,
            self.program.training.transformation(self.total_steps).init(params),
            self.program.objective.initial(),
            self.program.collector.initial(params),
            jnp.zeros((), jnp.int32),
            jax.random.key_data(keys[1]),
        )

    def advance(
        self,
        state: State,
        inputs: jax.Array,
        labels: jax.Array,
        batches: jax.Array,
        take: Callable[[jax.Array, jax.Array], jax.Array] = operator.getitem,
    ) -> tuple[State, jax.Array]:
        """A step for each row of indices in `batches`; also gives each step's loss."""

        def step(now: State, ids: jax.Array) -> tuple[State, jax.Array]:
            return self._step(now, take(inputs, ids), take(labels, ids))

        # Accelerators otherwise round the factors of float32 products, to TF32 or bfloat16.
        exact = self.program.training.dtype() == "float32" and not devices.on_cpu()
        with jax.default_matmul_precision("highest") if exact else contextlib.nullcontext():
            return jax.lax.scan(step, state, batches)

    def _step(self, state: State, inputs: jax.Array, labels: jax.Array) -> tuple[State, jax.Array]:
        training, objective = self.program.training, self.program.objective
        key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.step)
        batch_key, noise_key, objective_key = jax.random.split(key, 3)
        batch = self._batch(batch_key, inputs, labels)
        mode = Mode(noise_key, training=True, dtype=training.dtype())
        step = Step(mode, objective_key, state.step, self.total_steps, self.examples)

        def loss_of(params: nnx.State, batch: Batch) -> tuple[jax.Array, tuple[nnx.State, Any]]:
            network = self.network(params, state.buffers)
            loss, objective_state = objective(network, state.objective_state, batch, step)
            return loss, (nnx.state(network, nnx.Not(nnx.Param)), objective_state)

        differentiate = jax.value_and_grad(loss_of, argnums=(0, 1), has_aux=True)
        (loss, (buffers, objective_state)), (gradient, by_batch) = differentiate(
            state.params, batch
        )
        if training.adversarial:
            moved = batch.inputs + training.adversarial * jnp.sign(by_batch.inputs)
            _, (second, _) = differentiate(state.params, batch._replace(inputs=moved))
            gradient = jax.tree.map(lambda a, b: (a + b) / 2, gradient, second)

        optimizer = training.transformation(self.total_steps)
        updates, moments = optimizer.update(gradient, state.optimizer, state.params)
        params = optax.apply_updates(state.params, updates)
        collected = self.program.collector(state.collected, params, step)
        return State(
            params, buffers, moments, objective_state, collected, state.step + 1, state.key
        ), loss

    def _batch(self, key: jax.Array, inputs: jax.Array, labels: jax.Array) -> Batch:
        training = self.program.training
        crop_key, flip_key, mix_key = jax.random.split(key, 3)
        if training.crop:
            inputs = augmentation.crop(crop_key, inputs, training.crop)
        if training.flip and self.task.mirrorable:
            inputs = augmentation.flip(flip_key, inputs)
        targets = likelihood_of(self.task).targets(labels, training.label_smoothing)
        batch = Batch(to_unit_range(inputs), targets)
        return augmentation.mixup(mix_key, batch, training.mixup) if training.mixup else batch
