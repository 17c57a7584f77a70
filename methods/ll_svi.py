"""Last-layer variational inference (Ovadia et al., 2019): only the head's weights are random."""

import dataclasses
from collections.abc import Sequence

from shiftbench.datasets.dataset import Dataset
from shiftbench.methods import Layers, Predictor, Trained
from shiftbench.methods.method import RandomPasses
from shiftbench.methods.svi import SVI, FlipoutHead


@dataclasses.dataclass(frozen=True)
class LastLayerSVI(SVI):
    """The features are computed once for all `samples` heads."""

    def layers(self) -> Layers:
        return FlipoutHead(self.initial_spread)

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        return RandomPasses.of(trained[0], self.samples)
