"""BatchEnsemble (Wen et al., 2020): members share each kernel, up to a rank-one factor."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx, struct

from shiftbench.core import devices
from shiftbench.core.errors import check_count, check_number
from shiftbench.datasets.dataset import Dataset, Shape
from shiftbench.methods import Method, Network, Predictor, Recipe, Samples, Trained
from shiftbench.methods.networks.layers import DENSE, Affine, Layer, Layers, Mode, Operation
from shiftbench.methods.objective import Batch, LossAndState, Objective, Step


@dataclasses.dataclass(frozen=True)
class BatchEnsemble(Method):
    """`members` networks in one; their factors start from N(1, `initial_spread`²)."""

    members: int = 4
    initial_spread: float = 0.5

    def __post_init__(self) -> None:
        check_count("method.members", self.members, max_value=64)
        check_number("method.initial_spread", self.initial_spread, above=0)

    def recipes(self, base: Recipe) -> list[Recipe]:
        layers = RankOneLayers(self.members, self.initial_spread)
        return [dataclasses.replace(base, layers=layers, objective=MembersNLL(self.members))]

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        return EachMember(trained[0].network, jnp.arange(self.members))


class EachMember(struct.PyTreeNode):
    network: Network
    members: jax.Array

    def __call__(self, inputs: jax.Array) -> Samples:
        def outputs(member: jax.Array) -> jax.Array:
            return self.network(inputs, Mode(member=member))

        return Samples(devices.map_members(outputs, self.members))


@dataclasses.dataclass(frozen=True)
class MembersNLL(Objective):
    """The mean of the members' own losses; each sees a copy of the whole batch."""

    members: int

    def __call__(self, network: Network, state: Any, batch: Batch, step: Step) -> LossAndState:
        copies = jax.tree.map(lambda x: jnp.concatenate([x] * self.members), batch)
        mode = dataclasses.replace(step.mode, member=jnp.arange(self.members))
        return super().__call__(network, state, copies, step._replace(mode=mode))


@dataclasses.dataclass(frozen=True)
class RankOneLayers(Layers):
    members: int
    spread: float

    def affine(self, operation: Operation, shape: Shape, rngs: nnx.Rngs) -> Layer:
        shared = Affine(operation, shape, gain=2.0, rngs=rngs)
        return RankOne(shared, self.members, self.spread, rngs)

    def head(self, features: int, classes: int, rngs: nnx.Rngs) -> Layer:
        shared = Affine(DENSE, (features, classes), gain=1.0, rngs=rngs)
        return RankOne(shared, self.members, self.spread, rngs)


class RankOne(nnx.Module):
    """Member m has the kernel W ∘ before[m] after[m]ᵀ and the bias b + offset[m]."""

    def __init__(self, shared: Affine, members: int, spread: float, rngs: nnx.Rngs) -> None:
        inputs, outputs = shared.kernel.shape[-2:]
        self.shared = shared
        self.before, self.after = (
            nnx.Param(1 + spread * jax.random.normal(rngs.params(), (members, channels)))
            for channels in (inputs, outputs)
        )
        self.offset = nnx.Param(jnp.zeros((members, *shared.bias.shape)))

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        members = jnp.atleast_1d(mode.member)
        parts = zip(members, jnp.split(x, len(members)), strict=True)
        return jnp.concatenate([self._as_member(member, part) for member, part in parts])

    def _as_member(self, member: jax.Array, x: jax.Array) -> jax.Array:
        """Apply one member. Scaling the kernel is far cheaper than scaling the activations."""
        shared = self.shared
        kernel = shared.kernel[...] * jnp.outer(self.before[member], self.after[member])
        return shared.operation(x, kernel, shared.bias[...] + self.offset[member])
