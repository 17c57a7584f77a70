"""A model from any framework, as a method that needs no training."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from shiftbench.core.errors import InputError, check_choice, check_kind
from shiftbench.datasets.dataset import Array, Dataset
from shiftbench.methods.inference.evaluator import Batches, CompiledPredictor
from shiftbench.methods.method import Method
from shiftbench.methods.predictions.categorical import Prediction
from shiftbench.methods.training.loop import Trained
from shiftbench.methods.training.recipe import Recipe
from shiftbench.metrics.evidence import BlockedPredictions
from shiftbench.scoring.inputs.arrays import unlabelled
from shiftbench.scoring.inputs.raw import RawSet
from shiftbench.scoring.inputs.validate import checked
from shiftbench.store.keys import UNDESCRIBED


@dataclasses.dataclass(frozen=True)
class ExternalModel(Method):
    """No key can tell what `predict` will do, so its experiments need a `nonce`."""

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
        """A batch of black images counts the passes, and warms the model up."""
        passes = len(self._outputs(np.zeros(batch_shape, np.float32)).values)

        def predict(piece: Batches) -> list[Prediction]:
            batches = zip(piece.starts, piece.batches, strict=True)
            return [self._pooled(images, piece.name, start, passes) for start, images in batches]

        return CompiledPredictor(predict, passes)

    def _outputs(self, images: Array) -> RawSet:
        returned = self.model.predict(np.array(images))
        if returned is None:
            raise InputError("predict returned None.")
        given = unlabelled(**{"logits": None, "probs": None, self.model.returns: returned})
        if given.values.shape[1:] != (len(images), self.classes):
            wanted = f"{len(images)}, {self.classes}"
            raise InputError(
                f"predict must return [{wanted}] or [S, {wanted}] for {len(images)} images and "
                f"{self.classes} classes; as [S, N, K] it returned {list(given.values.shape)}."
            )
        return given

    def _pooled(self, images: Array, name: str, start: int, passes: int) -> Prediction:
        def locate(member: int, row: int) -> str:
            sample = f", sample {member}" if passes > 1 else ""
            return f"predict on {name}{sample}, example {start + row} (counting from 0)"

        given = self._outputs(images)
        if len(given.values) != passes:
            raise InputError(f"predict returned {passes} samples, and then {len(given.values)}.")
        predictions = checked(dataclasses.replace(given, locate=locate))
        assert isinstance(predictions, BlockedPredictions)
        return predictions.whole()
