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
from shiftbench.methods.predictions.distribution import Distribution
from shiftbench.methods.training import loop
from shiftbench.methods.training.loop import Trained, TrainState
from shiftbench.methods.training.recipe import Recipe
from shiftbench.store.paths import Paths


@dataclasses.dataclass(frozen=True)
class Cost:
    """What a prediction took. `train_seconds` counts shared networks in full for each method.

    It and `parameters` are None for a model trained elsewhere. `weights` hashes the weights.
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
        abstract = loop.abstract_trained(recipe, data)
        with _reading(self.paths.network(name)) as (arrays, about):
            stored = _unflatten((abstract.network, abstract.collected), arrays)
            seconds, losses = about["seconds"], tuple(about["losses"])
        network, collected = jax.device_put(stored)
        return Trained(recipe, network, collected, seconds, losses)

    def losses(self, name: str) -> list[float]:
        with _reading(self.paths.network(name)) as (_, about):
            return about["losses"]

    def put_network(self, name: str, trained: Trained) -> None:
        about = {"seconds": trained.seconds, "losses": trained.losses}
        _write(self.paths.network(name), _flatten((trained.network, trained.collected)), about)

    def checkpoint(self, name: str, recipe: Recipe, data: Dataset) -> TrainState:
        """Read the training state of the cohort whose first member is `recipe`, keyed `name`."""
        with _reading(self.paths.checkpoint(name)) as (arrays, about):
            cohort = tuple(dataclasses.replace(recipe, **own) for own in about.pop("members"))
            state = _unflatten(loop.abstract_state(cohort, data).state, arrays)
            return TrainState(cohort, state, **about)

    def put_checkpoint(self, name: str, progress: TrainState) -> None:
        about = {
            "members": [{"seed": int(x.seed), "member": int(x.member)} for x in progress.recipes],
            "losses": progress.losses,
            "first_losses": progress.first_losses,
            "seconds": progress.seconds,
        }
        _write(self.paths.checkpoint(name), _flatten(progress.state), about)

    def prediction(
        self, predictor: str, test_set: str, kind: type[Distribution]
    ) -> tuple[Distribution, Cost]:
        with _reading(self.paths.prediction(predictor, test_set)) as (arrays, about):
            return kind.from_arrays(arrays), Cost(**about)

    def keep_predictions_of(self, predictor: str, weights: str) -> None:
        """Remove the predictor's stored predictions that other weights made."""
        for file in self.paths.prediction(predictor, "any").parent.glob("*.npz"):
            with contextlib.suppress(CacheMiss), _reading(file) as (_, about):
                if about["weights"] != weights:
                    atomic.remove(file)

    def put_prediction(
        self, predictor: str, test_set: str, prediction: Distribution, cost: Cost
    ) -> None:
        _write(self.paths.prediction(predictor, test_set), prediction.arrays(), vars(cost))


def _write(path: Path, arrays: Mapping[str, Any], about: Mapping[str, Any]) -> None:
    atomic.write_arrays(path, arrays, {"place": _place(path), **about})


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[tuple[dict[str, np.ndarray], dict[str, Any]]]:
    """Yield a file's arrays and header. If the block misses a key, the file counts as damaged."""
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


def _flatten(tree: Any) -> dict[str, Any]:
    return {_name(path): array for path, array in jax.tree.leaves_with_path(tree)}


def _unflatten(abstract: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    def array_for(path: Any, wanted: jax.ShapeDtypeStruct) -> np.ndarray:
        array = arrays[_name(path)]
        if array.shape != wanted.shape:
            raise ValueError(f"{_name(path)} has the shape {array.shape}")
        return array.view(wanted.dtype)  # An .npz keeps bfloat16 as plain bytes.

    return jax.tree.map_with_path(array_for, abstract)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
