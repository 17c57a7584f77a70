"""What a metric may look at, and the interface of the metrics that are computed on request."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from shiftbench.core.blocks import map_blocks
from shiftbench.methods.predictions.categorical import Pooled, Prediction
from shiftbench.methods.predictions.gaussian import Gaussian
from shiftbench.metrics.outcomes import Outcomes, outcomes
from shiftbench.metrics.regression import Residuals

Result = TypeVar("Result")
OUTCOMES: dict[type, Any] = {Prediction: outcomes, Gaussian: Residuals.of}


@dataclasses.dataclass(frozen=True)
class BlockedPredictions:
    """One set's predictions, made block by block so that [N, K] need never be held twice.

    `labels` is None for an OOD set. `width` is the number of values behind each row.
    `examples` are ids [N] that tell which rows of different sets show the same example.
    """

    block: Callable[[slice], Pooled]
    count: int
    width: int
    labels: np.ndarray | None
    examples: np.ndarray | None = None

    @classmethod
    def of(cls, prediction: Pooled, labels: np.ndarray | None) -> "BlockedPredictions":
        count, width = prediction[0].shape
        return cls(prediction.rows, count, width, labels)

    def map(self, function: Callable[[Prediction, np.ndarray | None], Result]) -> list[Result]:
        """`function(prediction, labels)` on each block of rows, in order."""

        def on_block(rows: slice) -> Result:
            return function(self.block(rows), None if self.labels is None else self.labels[rows])

        return map_blocks(on_block, self.count, self.width)

    def whole(self) -> Pooled:
        """All rows in one array, written in place."""
        first = self.block(slice(0, min(2, self.count)))
        kind = type(first)
        distribution = np.empty_like(first[0], shape=(self.count, first[0].shape[1]))

        def fill(rows: slice) -> Pooled:
            distribution[rows], scores = self.block(rows)
            return kind(np.empty(0), scores)

        return kind(distribution, kind.join(map_blocks(fill, self.count, self.width)).scores)

    @functools.cached_property
    def outcomes(self) -> Any:
        """`Outcomes` or, in regression, `Residuals`."""
        parts = self.map(lambda block, labels: OUTCOMES[type(block)](block, labels))
        return parts[0].join(parts)


@dataclasses.dataclass(frozen=True)
class Evidence:
    """One test set, after calibration.

    `predictions` is None for top-label input. `clean` is there for an OOD set, to tell it from.
    `validation()` gives the rows on which thresholds may be chosen, or raises an InputError that
    says there are none.
    """

    outcomes: Outcomes
    predictions: BlockedPredictions | None
    validation: Callable[[], "Evidence"]
    clean: Outcomes | None = None


class Metric(Protocol):
    """A frozen dataclass of settings."""

    def __call__(self, evidence: Evidence) -> dict[str, float]:
        """Its columns for one test set; none where it does not apply."""
        ...
