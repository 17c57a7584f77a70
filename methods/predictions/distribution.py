"""The interface that predictions share in classification and regression."""

import abc
from collections.abc import Container, Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np

from shiftbench.datasets.dataset import Array

Value = TypeVar("Value")

POOLED_SCORES = frozenset(
    {"expected_entropy", "mutual_information", "expected_kl", "softmax_variance", "energy"}
    | {"aleatoric_variance", "epistemic_variance"}
)
"""The scores that pooling gives every method."""


class Distribution(Protocol):
    """The predictive distributions of N examples, with named `scores` [N]: higher is less sure."""

    parameters_name: ClassVar[str]
    """The field that holds the parameters, and the array in which they are stored."""

    scores: dict[str, Array]

    def __init__(self, parameters: Array, scores: dict[str, Array], /) -> None: ...

    @property
    @abc.abstractmethod
    def classes(self) -> int:
        """The number of classes; 0 in regression."""

    @abc.abstractmethod
    def calibrated(self, fitted: Any) -> np.ndarray:
        """The parameters after a fitted calibrator of the same problem."""

    @abc.abstractmethod
    def strata(self, labels: np.ndarray) -> tuple[np.ndarray, ...]:
        """The keys [N] by which cross-validation folds are stratified, the last one foremost."""

    @abc.abstractmethod
    def as_output(self) -> np.ndarray:
        """The form that users get: probabilities [N, K], or the mean and std [2, N]."""

    @property
    def parameters(self) -> Array:
        """[N, D]: log probabilities, or means and variances."""
        return getattr(self, self.parameters_name)

    def rows(self, index: slice | np.ndarray) -> Self:
        scores = {name: values[index] for name, values in self.scores.items()}
        return type(self)(self.parameters[index], scores)

    def arrays(self) -> dict[str, Array]:
        return {self.parameters_name: self.parameters, **self.scores}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        scores = dict(arrays)
        return cls(scores.pop(cls.parameters_name), scores)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the parts' rows, on the host."""
        parameters = np.concatenate([part.parameters for part in parts])
        return cls(parameters, concatenate([part.scores for part in parts]))


def concatenate(parts: Sequence[Mapping[str, Array]]) -> dict[str, np.ndarray]:
    """Concatenate the arrays of the same name."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def rename_clashes(
    named: Mapping[str, Value], taken: Container[str], *, prefix: str
) -> dict[str, Value]:
    """Put `prefix` and an underscore before each name that is `taken`."""
    return {f"{prefix}_{name}" if name in taken else name: x for name, x in named.items()}
