"""One figure with its interval over seeds, and what that interval says of its sign."""

import dataclasses
import math

import numpy as np

from shiftbench.comparison import intervals
from shiftbench.core import tables


@dataclasses.dataclass(frozen=True)
class Gap:
    """`mean` ± `margin` is a 95% interval; with one seed the margin is NaN."""

    mean: float
    margin: float
    seeds: int

    @classmethod
    def of(cls, per_seed: np.ndarray) -> "Gap":
        estimate = intervals.over_seeds(per_seed)
        return cls(float(estimate.mean), float(estimate.margin), int(estimate.seeds))

    @classmethod
    def between(cls, first: np.ndarray, second: np.ndarray) -> "Gap":
        """`first` minus `second`, paired by seed."""
        with np.errstate(invalid="ignore"):
            return cls.of(first - second)

    @property
    def sign(self) -> int:
        """1 or -1 where the whole interval is on that side of 0, otherwise 0."""
        return (self.mean > self.margin) - (self.mean < -self.margin)

    def __str__(self) -> str:
        margin = f" ± {tables.number(self.margin)}" if math.isfinite(self.margin) else ""
        return f"{tables.number(self.mean)}{margin}".replace("-", "−")
