"""Deep ensembles (Lakshminarayanan et al., 2017): independently trained networks, averaged."""

import dataclasses
from collections.abc import Sequence

import jax
from flax import struct

from shiftbench.core import devices
from shiftbench.core.errors import check_count
from shiftbench.datasets.dataset import Dataset
from shiftbench.methods import Method, Predictor, Recipe, Samples, Trained
from shiftbench.methods.deterministic import Deterministic
from shiftbench.methods.method import Wrapper, merge_samples


@dataclasses.dataclass(frozen=True)
class Ensemble(Wrapper):
    """`members` copies of `base`, each with its own initialisation and order of the data."""

    members: int = 5
    base: Method = dataclasses.field(default_factory=Deterministic)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("method.members", self.members, max_value=1_000)

    def recipes(self, base: Recipe) -> list[Recipe]:
        first = base.member * self.members
        copies = [dataclasses.replace(base, member=first + i) for i in range(self.members)]
        return [recipe for copy in copies for recipe in self.base.recipes(copy)]

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        each = len(trained) // self.members
        members = [
            self.base.predictor(trained[start : start + each], data)
            for start in range(0, len(trained), each)
        ]
        return Mixture(devices.stack(members))


class Mixture(struct.PyTreeNode):
    stacked: Predictor

    def __call__(self, inputs: jax.Array) -> Samples:
        return merge_samples(devices.map_members(lambda member: member(inputs), self.stacked))
