"""`shiftbench.run`, `evaluate` and `load_dataset`. They leave the caller's process as it was."""

import dataclasses
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from shiftbench.core.errors import InputError, check_kind
from shiftbench.datasets.dataset import Dataset, Split, to_unit_range
from shiftbench.runner.experiment import Experiment, experiments_of
from shiftbench.runner.external import ExternalModel
from shiftbench.runner.plan import load
from shiftbench.runner.sweep import run_experiments
from shiftbench.runner.user_objects import Objects
from shiftbench.settings.compose import compose, keys_of, refuse
from shiftbench.settings.options import importable

OWN = "own"
"""What tables call the network of a model that was trained elsewhere."""


def run(
    *overrides: str,
    method: Any = None,
    network: Any = None,
    calibrator: Any = None,
    shift: Mapping[str, Any] | None = None,
    metric: Mapping[str, Any] | None = None,
    name: str | None = None,
    config_dir: str | Path | None = None,
) -> pd.DataFrame:
    """Run as `shiftbench run -m` does, and return the rows that were asked for.

    The keywords take objects in place of options (docs/extending.md); `name` labels the method.

    >>> run("method=deterministic,ensemble", "seed=0,1,2", "severities=[1,3]")  # doctest: +SKIP
    >>> run("seed=0,1", method=Mine(), shift={"dim": (dim, [0.5, 0.2])})  # doctest: +SKIP
    """

    objects = Objects(method, network, calibrator, shift, metric, name)
    with importable(_folders(config_dir)):
        return _rows(_experiments(overrides, objects, config_dir))


def evaluate(
    predict: Callable[[np.ndarray], Any],
    *overrides: str,
    returns: Literal["logits", "probs"],
    name: str,
    dataset: str | None = None,
    calibrator: Any = None,
    shift: Mapping[str, Any] | None = None,
    metric: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
) -> pd.DataFrame:
    """Put a trained model through the shifts of `run`, into the same table as method `name`.

    `predict` maps float32 images [N, H, W, C] in [0, 1] to an array or tensor [N, K] or [S, N, K].
    It is called in this thread, and anew each time. `"seed=1"` says which of your seeds this is.
    """

    arguments = _arguments(overrides, dataset)
    refuse(arguments, ("method", "network", "train"), "the model is trained already")
    objects = Objects(ExternalModel(predict, returns), None, calibrator, shift, metric, name)
    nonce, replace = uuid.uuid4().hex, dataclasses.replace
    with importable(_folders(config_dir)):
        experiments = _experiments(arguments, objects, config_dir)
        if len({x.labels.seed for x in experiments}) > 1:
            raise InputError("One model is one seed. Call evaluate for the model of each seed.")
        return _rows(
            [replace(x, labels=replace(x.labels, network=OWN), nonce=nonce) for x in experiments]
        )


def load_dataset(
    dataset: str | None = None, *overrides: str, config_dir: str | Path | None = None
) -> Dataset:
    """The splits that `run` and `evaluate` use, with images as `predict` gets them.

    >>> train = load_dataset("mnist_small").train  # doctest: +SKIP
    >>> model.fit(train.inputs, train.labels)  # doctest: +SKIP
    """

    folders = _folders(config_dir)
    configs = compose(_arguments(overrides, dataset), multirun=False, config_dirs=folders)
    with importable(folders):
        (data,) = load(experiments_of(configs))

    def as_floats(split: Split) -> Split:
        return Split(to_unit_range(split.inputs), split.labels)

    train, validation, test = map(as_floats, (data.train, data.validation, data.test))
    ood = {name: as_floats(split) for name, split in data.ood.items()}
    return dataclasses.replace(data, train=train, validation=validation, test=test, ood=ood)


def _arguments(overrides: Sequence[str], dataset: str | None = None) -> list[str]:
    for override in overrides:
        check_kind("A setting such as 'seed=1'", override, str)
    if dataset is not None and not isinstance(dataset, str):
        raise InputError(f"dataset must be a name; got a {type(dataset).__name__}.")
    chosen = [] if dataset is None else [f"dataset={dataset}"]
    return [*chosen, *(x for x in overrides if x not in ("-m", "--multirun"))]


def _folders(config_dir: str | Path | None) -> list[Path]:
    return [] if config_dir is None else [Path(config_dir)]


def _experiments(
    overrides: Sequence[str], objects: Objects, config_dir: str | Path | None
) -> list[Experiment]:

    arguments = _arguments(overrides)
    refuse(arguments, list(objects.single), "an object takes its place")
    if objects.shift is not None and "shift" not in keys_of(arguments):
        arguments.append("shift=none")
    configs = compose(arguments, multirun=True, config_dirs=_folders(config_dir))
    if objects.name and len({each.chose["method"] for each in configs}) > 1:
        raise InputError(f"Several methods cannot share the name '{objects.name}'.")
    return [objects.put_into(each) for each in experiments_of(configs)]


def _rows(experiments: Sequence[Experiment]) -> pd.DataFrame:
    outcome = run_experiments(experiments)
    rows = outcome.tabulate()
    outcome.check()
    return rows
