"""Predictions as a user gives them, from arrays or from a file, before any value is checked."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import numpy as np

from shiftbench.core.problems import Problem
from shiftbench.core.set_kinds import CLEAN

Kind = Literal["logits", "probs", "confidence", "gaussian"]

MAX_VALUES = 2_000_000_000
"""Members × examples × classes of one set: four times ten members on ImageNet's validation set."""


@dataclasses.dataclass(frozen=True)
class RawSet:
    """`values` are [S, N, K] logits or probabilities, or [N] confidences beside `predicted`.

    `labels` and `predicted` are class indices [N]; an OOD set has no labels. `shift` is `clean`,
    `validation`, a shift's name or `ood/NAME`. `locate(member, example)` names a row as the user
    would find it, such as `preds.csv, line 12`. `examples` are the ids [N], in ascending
    order, where a table gives them. Floats keep the type that they came in, bfloat16 included.

    A `gaussian` set has means and standard deviations [S, N, 2], and its `labels` are the targets.
    """

    kind: Kind
    values: np.ndarray
    labels: np.ndarray | None
    locate: Callable[[int, int], str]
    shift: str = CLEAN
    severity: int = 0
    predicted: np.ndarray | None = None
    examples: np.ndarray | None = None

    @property
    def name(self) -> str:
        return f"{self.shift}/{self.severity}" if self.severity else self.shift


@dataclasses.dataclass(frozen=True)
class RawPredictions:
    """`sets` are those to score, the clean one first where there is one.

    `notes` tell the user how the input was read. `ignored` counts the rows labelled -100.
    """

    sets: list[RawSet]
    validation: RawSet | None = None
    classes: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    ignored: int = 0

    @property
    def problem(self) -> Problem:
        return "regression" if self.sets[0].kind == "gaussian" else "classification"
