"""BatchEnsemble (Wen et al., 2020): members share each kernel, up to a rank-one factor."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx, struct

from shiftbench.datasets.dataset import Dataset
from shiftbench.datasets.errors import check_count, check_number
from shiftbench.methods.layers import DENSE, Affine, Layer, Layers, Mode, Operation, per_channel
from shiftbench.methods.method import Method, Predictor
from shiftbench.methods.networks.network import Network
from shiftbench.methods.objective import Batch, Objective, Step
from shiftbench.methods.prediction import Samples
from shiftbench.methods.recipe import Recipe
from shiftbench.methods.training import Trained


@dataclasses.dataclass(frozen=True)
class BatchEnsemble(Method):
    """`members` networks in one; their factors start from N(1, `initial_spread`²)."""

    members: int = 4
    initial_spread: float = 0.5

    def __post_init__(self) -> None:
        check_count("method.members", self.members, most=64)
        check_number("method.initial_spread", self.initial_spread, above=0)

    def recipes(self, base: Recipe) -> list[Recipe]:
        layers = RankOneLayers(self.members, self.initial_spread)
        return [dataclasses.replace(base, layers=layers, objective=MembersNLL(self.members))]

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        return EachMember(trained[0].network, jnp.arange(self.members))


class EachMember(struct.PyTreeNode):
    network: Network
    members: jax.Array

    def __call__(self, images: jax.Array) -> Samples:
        return Samples(jax.vmap(lambda m: self.network(images, Mode(member=m)))(self.members))


@dataclasses.dataclass(frozen=True)
class MembersNLL(Objective):
    """The mean of the members' own losses; each sees a copy of the whole batch."""

    members: int

    def __call__(
        self, network: Network, memory: Any, batch: Batch, step: Step
    ) -> tuple[jax.Array, Any]:
        copies = jax.tree.map(lambda x: jnp.concatenate([x] * self.members), batch)
        member = jnp.repeat(jnp.arange(self.members), len(batch.targets))
        mode = dataclasses.replace(step.mode, member=member)
        return super().__call__(network, memory, copies, step._replace(mode=mode))


@dataclasses.dataclass(frozen=True)
class RankOneLayers(Layers):
    members: int
    spread: float

    def affine(self, operation: Operation, shape: tuple[int, ...], rngs: nnx.Rngs) -> Layer:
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
        self.offset = nnx.Param(jnp.zeros((members, outputs)))

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        def own(weights: nnx.Param[jax.Array], like: jax.Array) -> jax.Array:
            return per_channel(weights[...][mode.member], like)

        shared = self.shared
        y = shared.operation.product(x * own(self.before, x), shared.kernel[...].astype(x.dtype))
        y = y * own(self.after, y) + own(self.offset, y)
        return shared.operation.finish(y, shared.bias[...].astype(x.dtype))
