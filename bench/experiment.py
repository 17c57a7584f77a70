"""An experiment as plain objects, and how a config becomes one."""

import dataclasses
import inspect
import pkgutil
from pathlib import Path
from typing import Any

from shiftbench.config import Config
from shiftbench.datasets.dataset import Source
from shiftbench.datasets.errors import InputError, check_count, unknown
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
            training=_call(Training, values["train"], "train"),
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


def build(node: Any, where: str) -> Any:
    """Call each `_target_` with its siblings as arguments, innermost first.

    Unlike Hydra's `instantiate`, lists become tuples, so that settings can be hashed, and the
    errors of bad settings are not wrapped.
    """
    if isinstance(node, list):
        return tuple(build(item, where) for item in node)
    if not isinstance(node, dict):
        return node
    arguments = {name: value for name, value in node.items() if name != "_target_"}
    if "_target_" not in node:
        return {name: build(value, f"{where}.{name}") for name, value in arguments.items()}
    try:
        target = pkgutil.resolve_name(str(node["_target_"]))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import {where}._target_={node['_target_']}: {error}") from error
    return _call(target, arguments, where)


def _call(target: Any, arguments: dict[str, Any], where: str) -> Any:
    signature = inspect.signature(target)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        valid = [f"{where}.{name}" for name in signature.parameters]
        for name in arguments.keys() - signature.parameters.keys():
            raise unknown("key", f"{where}.{name}", valid) from error
        raise InputError(f"{where}: {error}.") from error
    return target(**build(arguments, where))


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list) else (value,)
