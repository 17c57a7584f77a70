"""Extrapolation with real targets: the outermost rows of a table are kept out of training."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from shiftbench.core.errors import InputError, check_count, check_number
from shiftbench.datasets.dataset import Dataset, Split
from shiftbench.datasets.testsets import TestSet

ROUNDING = 1e-6
"""Standardised float32 numbers that lie closer than this count as one value."""


@dataclasses.dataclass(frozen=True)
class Extrapolation:
    """A ball in the standardised numeric columns holds all but `share` of the training rows.

    Training, validation and the clean test set keep the rows inside it. The others, from all
    three, make test sets of equal size: the higher the severity, the farther out. Numbers are
    then standardised anew, since rows that set their scale have become test rows.
    """

    share: float = 0.3
    severities: int = 3

    def __post_init__(self) -> None:
        check_number("shift.extrapolation.share", self.share, above=0, below=1)
        check_count("shift.extrapolation.severities", self.severities, max_value=100)

    def withhold(self, data: Dataset) -> Dataset:
        if not (numbers := data.task.numbers):
            raise InputError(
                "shift=extrapolation needs a table with numeric columns; "
                f"this data is {data.task.summary}."
            )
        splits = data.train, data.validation, data.test
        inputs = np.concatenate([split.inputs for split in splits])
        labels = np.concatenate([np.asarray(split.labels) for split in splits])
        part = np.repeat(range(3), [len(split) for split in splits])
        distance = np.linalg.norm(inputs[:, :numbers], axis=1)
        inside = distance <= np.quantile(distance[part == 0], 1 - self.share)
        outward = np.argsort(distance, kind="stable")[inside.sum() :]
        rows = [np.flatnonzero(inside & (part == index)) for index in range(3)]
        rows += np.array_split(outward, self.severities)
        if not all(map(len, rows)):
            raise InputError("shift=extrapolation leaves a split without rows: there are too few.")
        kept = inputs[rows[0], :numbers].astype(np.float64)
        varies = np.ptp(kept, axis=0) > ROUNDING
        mean, std = kept.mean(axis=0), np.where(varies, kept.std(axis=0), 1)

        def standardised(split: Split) -> Split:
            scaled = split.inputs.copy()
            scaled[:, :numbers] = (scaled[:, :numbers] - mean) / std
            return Split(scaled, split.labels)

        train, validation, test, *beyond = (standardised(Split(inputs[x], labels[x])) for x in rows)
        return dataclasses.replace(
            data,
            train=train,
            validation=validation,
            test=test,
            withheld=tuple(beyond),
            ood={name: standardised(split) for name, split in data.ood.items()},
            natural={name: standardised(split) for name, split in data.natural.items()},
        )

    def test_sets(self, name: str, data: Dataset, severities: Sequence[int]) -> list[TestSet]:
        return [TestSet(name, data.withheld[severity - 1], severity) for severity in severities]
