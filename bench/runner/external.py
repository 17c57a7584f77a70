"""A model from any framework, as a method that needs no training."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from shiftbench.core.errors import InputError, check_choice, check_kind
from shiftbench.datasets.dataset import Array, Dataset
from shiftbench.methods.inference.evaluator import Batches, CompiledPredictor
from shiftbench.methods.method import Method
from shiftbench.methods.predictions.distribution import Distribution
from shiftbench.methods.training.loop import Trained
from shiftbench.methods.training.recipe import Recipe
from shiftbench.scoring.inputs.arrays import unlabelled
from shiftbench.scoring.inputs.raw import RawSet
from shiftbench.scoring.inputs.validate import checked
from shiftbench.store.walk import UNDESCRIBED


@dataclasses.dataclass(frozen=True)
class ExternalModel(Method):
    """Wraps a callable. That cannot be hashed, so its experiments need a `nonce`."""

    predict: Callable[[np.ndarray], Any] = dataclasses.field(repr=False, metadata=UNDESCRIBED)
    returns: Literal["logits", "probs"] = dataclasses.field(repr=False)

    def __post_init__(self) -> None:
        check_kind("predict", self.predict, Callable)
        check_choice("returns", self.returns, ("logits", "probs"))

    def recipes(self, base: Recipe) -> list[Recipe]:
        return []

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Any:
        return OnHost(self, len(data.task.classes))


@dataclasses.dataclass(frozen=True)
class OnHost:
    """Calls the model on one batch after another, in the caller's thread."""

    model: ExternalModel
    classes: int

    def prepare(self, batch_shape: tuple[int, ...]) -> CompiledPredictor:
        """Call the model on a batch of zeros, to count its samples and warm it up."""
        passes = len(self._outputs(np.zeros(batch_shape, np.float32)).values)

        def predict(group: Batches) -> list[Distribution]:
            batches = zip(group.starts, group.batches, strict=True)
            return [self._pooled(inputs, group.name, start, passes) for start, inputs in batches]

        return CompiledPredictor(predict, passes)

    def _outputs(self, inputs: Array) -> RawSet:
        returned = self.model.predict(np.array(inputs))
        if returned is None:
            raise InputError("predict returned None.")
        raw = unlabelled({self.model.returns: returned})
        if raw.values.shape[1:] != (len(inputs), self.classes):
            wanted = f"{len(inputs)}, {self.classes}"
            raise InputError(
                f"predict must return [{wanted}] or [S, {wanted}] for {len(inputs)} images and "
                f"{self.classes} classes; as [S, N, K] it returned {list(raw.values.shape)}."
            )
        return raw

    def _pooled(self, inputs: Array, name: str, start: int, passes: int) -> Distribution:
        def locate(member: int, row: int) -> str:
            sample = f", sample {member}" if passes > 1 else ""
            return f"predict on {name}{sample}, example {start + row} (counting from 0)"

        raw = self._outputs(inputs)
        if len(raw.values) != passes:
            raise InputError(f"predict returned {passes} samples, and then {len(raw.values)}.")
        return checked(dataclasses.replace(raw, locate=locate)).whole()
