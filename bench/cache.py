"""Trained networks and uncalibrated predictions, by key. Whatever is here can be made again."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np

from shiftbench import atomic
from shiftbench.datasets.dataset import Dataset
from shiftbench.datasets.errors import InputError
from shiftbench.keys import key
from shiftbench.methods import training
from shiftbench.methods.gaussian import Gaussian
from shiftbench.methods.prediction import Pooled, Prediction
from shiftbench.methods.recipe import Recipe
from shiftbench.methods.training import Trained


@dataclasses.dataclass(frozen=True)
class Cost:
    """What a prediction took. `train_seconds` counts shared networks in full for each method.

    None is for a model that was trained elsewhere.
    """

    parameters: int | None
    passes: int
    train_seconds: float | None
    predict_seconds: float
    device: str


@dataclasses.dataclass(frozen=True)
class Cache:
    folder: Path

    def network(self, recipe: Recipe, data: Dataset) -> Trained | None:
        if (stored := _read(self._network_file(recipe, data))) is None:
            return None
        arrays, about = stored
        outline = training.outline(recipe, data)
        network, collected = jax.tree.map_with_path(
            lambda path, _: jax.device_put(arrays[_name(path)]),
            (outline.network, outline.collected),
        )
        return Trained(recipe, network, collected, about["seconds"])

    def put_network(self, trained: Trained, data: Dataset) -> None:
        leaves = jax.tree.leaves_with_path((trained.network, trained.collected))
        arrays = {_name(path): array for path, array in leaves}
        file = self._network_file(trained.recipe, data)
        atomic.write_arrays(file, arrays, {"seconds": trained.seconds})

    def prediction(self, predictor: str, test_set: str) -> tuple[Pooled, Cost] | None:
        if (stored := _read(self._prediction_file(predictor, test_set))) is None:
            return None
        arrays, about = stored
        kind = Gaussian if "moments" in arrays else Prediction
        return kind(arrays.pop(kind._fields[0]), arrays), Cost(**about)

    def put_prediction(self, predictor: str, test_set: str, prediction: Pooled, cost: Cost) -> None:
        file = self._prediction_file(predictor, test_set)
        atomic.write_arrays(file, prediction.arrays(), vars(cost))

    def _network_file(self, recipe: Recipe, data: Dataset) -> Path:
        return self.folder / "networks" / f"{key(training, recipe, data.task, data.train)}.npz"

    def _prediction_file(self, predictor: str, test_set: str) -> Path:
        return self.folder / "predictions" / predictor / f"{test_set}.npz"


def _read(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
    try:
        return atomic.read_arrays(path)
    except (FileNotFoundError, InputError):
        return None


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
