"""`shiftbench.run`, which the command line shares, `evaluate` and `load_dataset`."""

import dataclasses
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import platformdirs

from shiftbench.comparison.grid import contender_name
from shiftbench.core.errors import InputError, check_kind
from shiftbench.datasets.dataset import Dataset, Split, to_unit_range
from shiftbench.settings.compose import Config, compose, keys_of, refuse
from shiftbench.store import results

if TYPE_CHECKING:
    from shiftbench.runner.experiment import Experiment
    from shiftbench.runner.plan import Job
    from shiftbench.runner.user_objects import Objects

OWN = "own"
"""What tables call the network of a model that was trained elsewhere."""


@dataclasses.dataclass(frozen=True)
class Report:
    """The results folder, run and test set of each row asked for, and a line for each failure."""

    rows: list[tuple[str, str, str]]
    failures: list[str]

    @property
    def folders(self) -> list[Path]:
        return [Path(folder) for folder in dict.fromkeys(folder for folder, _, _ in self.rows)]

    def tabulate(self) -> pd.DataFrame:
        """Rebuild each folder's results.csv, and return the rows that were asked for."""
        asked = {(run, test_set) for _, run, test_set in self.rows}
        tables = [results.write_results(folder) for folder in self.folders]
        own = [table[table.set_index(["run", "test_set"]).index.isin(asked)] for table in tables]
        return pd.concat(own or [pd.DataFrame()], ignore_index=True)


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
    set_up_jax()
    from shiftbench.runner.user_objects import Objects

    objects = Objects(method, network, calibrator, shift, metric, name)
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
    set_up_jax()
    from shiftbench.runner.external import ExternalModel
    from shiftbench.runner.user_objects import Objects

    arguments = _arguments(overrides, dataset)
    refuse(arguments, ("method", "network", "train"), "the model is trained already")
    objects = Objects(ExternalModel(predict, returns), None, calibrator, shift, metric, name)
    experiments = _experiments(arguments, objects, config_dir)
    if len({x.labels.seed for x in experiments}) > 1:
        raise InputError("One model is one seed. Call evaluate for the model of each seed.")
    nonce, replace = uuid.uuid4().hex, dataclasses.replace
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
    from shiftbench.runner.experiment import from_config
    from shiftbench.runner.plan import load

    (only,) = compose(
        _arguments(overrides, dataset), multirun=False, config_dirs=_folders(config_dir)
    )
    (data,) = load([from_config(only)])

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
    overrides: Sequence[str], objects: "Objects", config_dir: str | Path | None
) -> list["Experiment"]:
    from shiftbench.runner.experiment import from_config

    arguments = _arguments(overrides)
    refuse(arguments, list(objects.single), "an object takes its place")
    if objects.shift is not None and "shift" not in keys_of(arguments):
        arguments.append("shift=none")
    configs = compose(arguments, multirun=True, config_dirs=_folders(config_dir))
    if objects.name and len({each.chose["method"] for each in configs}) > 1:
        raise InputError(f"Several methods cannot share the name '{objects.name}'.")
    return [objects.put_into(from_config(each)) for each in configs]


def _rows(experiments: Sequence["Experiment"]) -> pd.DataFrame:
    report = _carry_out(experiments)
    rows = report.tabulate()
    if report.failures:
        raise InputError("\n".join(report.failures))
    return rows


def run_configs(configs: Sequence[Config]) -> Report:
    set_up_jax()
    from shiftbench.runner.experiment import from_config

    return _carry_out([from_config(each) for each in configs])


def _carry_out(experiments: Sequence["Experiment"]) -> Report:
    from shiftbench.runner.sweep import run_experiments

    outcome = run_experiments(experiments)
    return Report(
        rows=[row for job in outcome.finished for row in rows_of(job)],
        failures=[f"{job_name(job)}: {error}" for job, error in outcome.failed.items()],
    )


def rows_of(job: "Job") -> list[tuple[str, str, str]]:
    return [(str(job.experiment.results_dir), job.run.id, key) for key in job.sets]


def job_name(job: "Job") -> str:
    return f"{contender_name(job.run.labels)}, seed {job.run.labels.seed}"


def set_up_jax() -> None:
    """Keep compiled programs between runs, and take GPU memory only as it is needed."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("shiftbench"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
