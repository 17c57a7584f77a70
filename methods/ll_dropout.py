"""Last-layer dropout (Ovadia et al., 2019): only the head's inputs are dropped."""

import dataclasses

from flax import nnx

from shiftbench.methods import Recipe
from shiftbench.methods.mc_dropout import Dropout, MCDropout
from shiftbench.methods.networks.layers import Chain, Layer, Layers


@dataclasses.dataclass(frozen=True)
class LastLayerDropout(MCDropout):
    """The features are computed once for all `samples` masks."""

    rate: float = 0.3

    def recipes(self, base: Recipe) -> list[Recipe]:
        return [dataclasses.replace(base, layers=DropoutHead(self.rate))]


@dataclasses.dataclass(frozen=True)
class DropoutHead(Layers):
    rate: float

    def head(self, features: int, classes: int, rngs: nnx.Rngs) -> Layer:
        return Chain(Dropout(self.rate), super().head(features, classes, rngs))
