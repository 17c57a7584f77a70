"""An experiment as plain objects, and how a config becomes one."""

import dataclasses
from pathlib import Path
from typing import Any

from shiftbench.building import build, call
from shiftbench.config import Config
from shiftbench.datasets.dataset import Source
from shiftbench.datasets.errors import InputError, check_count
from shiftbench.datasets.testsets import Shift
from shiftbench.methods.calibration.calibrator import Calibrator
from shiftbench.methods.method import Method
from shiftbench.methods.recipe import Recipe, Training
from shiftbench.results import variant_label
from shiftbench.store import Labels


@dataclasses.dataclass(frozen=True)
class Experiment:
    """`severities` of None means all. `batch_size` is the evaluation's; None suits the device."""

    labels: Labels
    source: Source
    recipe: Recipe
    method: Method
    calibrator: Calibrator
    shifts: dict[str, Shift]
    severities: tuple[int, ...] | None = None
    ood: tuple[str, ...] = ()
    batch_size: int | None = None
    results_dir: Path = Path("results")

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            check_count("eval.batch_size", self.batch_size, most=1_000_000)


def from_config(config: Config) -> Experiment:
    values = config.values
    severities = values["severities"]
    if values["results_dir"] in (None, ""):
        raise InputError("results_dir must name a folder.")
    return Experiment(
        labels=Labels(**config.chose, variant=variant_label(config.changed), seed=values["seed"]),
        source=build(values["dataset"], "dataset"),
        recipe=Recipe(
            architecture=build(values["network"], "network"),
            training=call(Training, values["train"], "train"),
            seed=values["seed"],
        ),
        method=build(values["method"], "method"),
        calibrator=build(values["calibrator"], "calibrator"),
        shifts=build(values["shift"], "shift"),
        severities=None if severities in ("all", ["all"], None) else _several(severities),
        ood=() if values["ood"] in ("none", None) else _several(values["ood"]),
        batch_size=values["eval"]["batch_size"],
        results_dir=Path(str(values["results_dir"])).expanduser(),
    )


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list) else (value,)
