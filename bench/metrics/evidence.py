"""What a metric may look at, and the interface of the metrics that are computed on request."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from shiftbench.core.blocks import map_blocks
from shiftbench.methods.predictions.categorical import Prediction
from shiftbench.methods.predictions.distribution import Distribution, concatenate
from shiftbench.methods.predictions.gaussian import Gaussian
from shiftbench.metrics.outcomes import Outcomes
from shiftbench.metrics.regression import Residuals


class PerExample(Protocol):
    """Arrays [N] of what happened on each example: `Outcomes` or, in regression, `Residuals`."""

    @property
    def labels(self) -> np.ndarray | None: ...

    @property
    def predicted(self) -> np.ndarray: ...

    @property
    def nll(self) -> np.ndarray | None: ...

    @property
    def uncertainties(self) -> dict[str, np.ndarray]: ...

    def summary(self) -> dict[str, float]:
        """The metrics of every row of results. One that does not apply is left out."""
        ...

    def arrays(self) -> dict[str, np.ndarray]: ...

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self: ...


Result = TypeVar("Result")
D = TypeVar("D", bound=Distribution, covariant=True)
P = TypeVar("P", bound=PerExample, covariant=True)


def per_example(prediction: Distribution, labels: np.ndarray | None) -> PerExample:
    """Compare a prediction with its labels. Each distribution is paired with its metrics here."""
    match prediction:
        case Prediction():
            return Outcomes.of(prediction, labels)
        case Gaussian():
            return Residuals.of(prediction, labels)
    raise TypeError(f"There are no metrics for a {type(prediction).__name__}.")


@dataclasses.dataclass(frozen=True)
class BlockedPredictions(Generic[D]):
    """One set's predictions, made block by block so that [N, K] need never be held twice.

    `labels` is None for an OOD set. `width` is the number of values behind each row.
    `examples` are ids [N] that tell which rows of different sets show the same example.
    """

    block: Callable[[slice], D]
    count: int
    width: int
    labels: np.ndarray | None
    examples: np.ndarray | None = None

    @staticmethod
    def of(prediction: Distribution, labels: np.ndarray | None) -> "BlockedPredictions":
        count, width = prediction.parameters.shape
        return BlockedPredictions(prediction.rows, count, width, labels)

    @property
    def classes(self) -> int:
        return self.block(slice(0, 1)).classes

    def map(self, function: Callable[[D, np.ndarray | None], Result]) -> list[Result]:
        """Call `function(prediction, labels)` on each block of rows, and keep their order."""

        def on_block(rows: slice) -> Result:
            return function(self.block(rows), None if self.labels is None else self.labels[rows])

        return map_blocks(on_block, self.count, self.width)

    def whole(self) -> D:
        """All rows in one array, written in place."""
        first = self.block(slice(0, min(2, self.count)))
        parameters = np.empty_like(first.parameters, shape=(self.count, first.parameters.shape[1]))

        def fill(rows: slice) -> dict[str, np.ndarray]:
            block = self.block(rows)
            parameters[rows] = block.parameters
            return block.scores

        return type(first)(parameters, concatenate(map_blocks(fill, self.count, self.width)))

    @functools.cached_property
    def outcomes(self) -> PerExample:
        parts = self.map(per_example)
        return parts[0].from_arrays(concatenate([part.arrays() for part in parts]))


@dataclasses.dataclass(frozen=True)
class Evidence(Generic[D, P]):
    """One test set, after calibration.

    `predictions` is None for top-label input. For an OOD set, `clean` holds the clean set's
    outcomes. `validation()` gives the rows on which thresholds may be chosen, or raises an
    InputError that says there are none.
    """

    outcomes: P
    predictions: BlockedPredictions[D] | None
    validation: Callable[[], "Evidence[D, P]"]
    clean: P | None = None


ClassifierEvidence = Evidence[Prediction, Outcomes]


class Metric(Protocol):
    """A frozen dataclass of settings. It gets the evidence of the `problems` that it lists."""

    def __call__(self, evidence: Evidence[Any, Any]) -> dict[str, float]:
        """Its columns for one test set; none where it does not apply."""
        ...
