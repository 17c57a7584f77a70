"""Networks, checkpoints and uncalibrated predictions, by key. All can be made again."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from shiftbench.core import atomic
from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import Dataset
from shiftbench.methods.predictions.categorical import Pooled, Prediction
from shiftbench.methods.predictions.gaussian import Gaussian
from shiftbench.methods.training import loop
from shiftbench.methods.training.loop import Trained, TrainState
from shiftbench.methods.training.recipe import Recipe
from shiftbench.store.paths import Paths


@dataclasses.dataclass(frozen=True)
class Cost:
    """What a prediction took. `train_seconds` counts shared networks in full for each method.

    None is for a model that was trained elsewhere. `weights` is a hash of those that predicted.
    """

    parameters: int | None
    passes: int
    train_seconds: float | None
    predict_seconds: float
    device: str
    weights: str


class CacheMiss(InputError):
    """A file of the cache is missing, or was damaged and has now been removed."""


@dataclasses.dataclass(frozen=True)
class Cache:
    """Reads and writes the cache. Reading a missing or damaged file raises `CacheMiss`."""

    paths: Paths

    def network(self, name: str, recipe: Recipe, data: Dataset) -> Trained:
        outline = loop.abstract_trained(recipe, data)
        with _reading(self.paths.network(name)) as (arrays, about):
            stored = _filled((outline.network, outline.collected), arrays)
            seconds, losses = about["seconds"], tuple(about["losses"])
        network, collected = jax.device_put(stored)
        return Trained(recipe, network, collected, seconds, losses)

    def losses(self, name: str) -> list[float]:
        with _reading(self.paths.network(name)) as (_, about):
            return about["losses"]

    def put_network(self, name: str, trained: Trained) -> None:
        about = {"seconds": trained.seconds, "losses": trained.losses}
        _write(self.paths.network(name), _named((trained.network, trained.collected)), about)

    def checkpoint(self, name: str, recipe: Recipe, data: Dataset) -> TrainState:
        """Of the cohort that begins with `recipe`, whose network is `name`."""
        with _reading(self.paths.checkpoint(name)) as (arrays, about):
            cohort = tuple(dataclasses.replace(recipe, **own) for own in about.pop("members"))
            state = _filled(loop.abstract_state(cohort, data).state, arrays)
            return TrainState(cohort, state, **about)

    def put_checkpoint(self, name: str, progress: TrainState) -> None:
        about = {
            "members": [{"seed": int(x.seed), "member": int(x.member)} for x in progress.recipes],
            "losses": progress.losses,
            "first_losses": progress.first_losses,
            "seconds": progress.seconds,
        }
        _write(self.paths.checkpoint(name), _named(progress.state), about)

    def prediction(self, predictor: str, test_set: str) -> tuple[Pooled, Cost]:
        with _reading(self.paths.prediction(predictor, test_set)) as (arrays, about):
            kind = Gaussian if "moments" in arrays else Prediction
            return kind(arrays.pop(kind._fields[0]), arrays), Cost(**about)

    def keep_predictions_of(self, predictor: str, weights: str) -> None:
        """Remove the predictor's stored predictions that other weights made."""
        for file in self.paths.prediction(predictor, "any").parent.glob("*.npz"):
            with contextlib.suppress(CacheMiss):
                if self.prediction(predictor, file.stem)[1].weights != weights:
                    atomic.remove(file)

    def put_prediction(self, predictor: str, test_set: str, prediction: Pooled, cost: Cost) -> None:
        _write(self.paths.prediction(predictor, test_set), prediction.arrays(), vars(cost))


def _write(path: Path, arrays: Mapping[str, Any], about: Mapping[str, Any]) -> None:
    atomic.write_arrays(path, arrays, {"place": _place(path), **about})


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[tuple[dict[str, np.ndarray], dict[str, Any]]]:
    """The file also counts as damaged if it lacks what the block looks for."""
    try:
        arrays, about = atomic.read_arrays(path)
        if about.pop("place") != _place(path):
            raise ValueError("it belongs elsewhere")
        yield arrays, about
    except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
        atomic.remove(path)
        raise CacheMiss(f"{path} is missing or damaged each time that it is made.") from error


def _place(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"


def _named(tree: Any) -> dict[str, Any]:
    return {_name(path): array for path, array in jax.tree.leaves_with_path(tree)}


def _filled(outline: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    def array_for(path: Any, wanted: jax.ShapeDtypeStruct) -> np.ndarray:
        array = arrays[_name(path)]
        if array.shape != wanted.shape:
            raise ValueError(f"{_name(path)} has the shape {array.shape}")
        return array.view(wanted.dtype)  # An .npz keeps bfloat16 as plain bytes.

    return jax.tree.map_with_path(array_for, outline)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
