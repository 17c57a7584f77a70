"""An experiment as plain objects, and how a config becomes one."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from shiftbench.core import devices
from shiftbench.core.errors import InputError, check_count, check_kind
from shiftbench.core.set_kinds import SetKind
from shiftbench.datasets.dataset import Dataset, Source
from shiftbench.datasets.testsets import Shift, Withholding
from shiftbench.methods.calibration.calibrator import Calibrator
from shiftbench.methods.method import Method
from shiftbench.methods.training.recipe import Recipe, TrainSettings
from shiftbench.metrics.evidence import Metric
from shiftbench.metrics.table import declared_by
from shiftbench.runner.validate import check_settings, check_static
from shiftbench.settings.auto import settle
from shiftbench.settings.compose import Config, keys_of
from shiftbench.settings.instantiate import build, call
from shiftbench.store.runs import Labels, variant_label


@dataclasses.dataclass(frozen=True)
class Experiment:
    """All that one job needs. None is all `severities`, and a `batch_size` that suits the device.

    `loaded` is what `source` gives, if that has been loaded already. `nonce` enters the keys of
    predictions, and keeps those of an opaque model from being answered by the cache. An
    `optional` experiment is skipped if its method or calibrator does not suit the data. With
    `default_ood` the user did not name the OOD sets, and one that is unreachable is skipped.
    """

    labels: Labels
    source: Source
    recipe: Recipe
    method: Method
    calibrator: Calibrator
    shifts: dict[str, Shift]
    metrics: dict[str, Metric] = dataclasses.field(default_factory=dict)
    severities: tuple[int, ...] | None = None
    ood: tuple[str, ...] = ()
    default_ood: bool = False
    batch_size: int | None = None
    results_dir: Path = Path("results")
    hold_out: tuple[str, ...] = ()
    loaded: Dataset | None = None
    nonce: str = ""
    optional: bool = False
    command: str = ""

    def __post_init__(self) -> None:
        check_settings("method", self.method)
        check_kind("method", self.method, Method)
        check_static("network", self.recipe.architecture, needs="body")
        check_settings("calibrator", self.calibrator, needs="fit")
        for name, shift in self.shifts.items():
            check_kind(f"shift.{name}", shift, Shift)
            if not (name and isinstance(name, str) and SetKind.of(name) is SetKind.SHIFTED):
                raise InputError(f"A shift cannot be named {name!r}.")
        for name, metric in self.metrics.items():
            check_kind(f"metric.{name}", metric, Callable)
            declared_by(metric)
        if self.batch_size is not None:
            check_count("eval.batch_size", self.batch_size, max_value=1_000_000)

    @property
    def withholding(self) -> tuple[Withholding, ...]:
        return tuple(shift for shift in self.shifts.values() if isinstance(shift, Withholding))

    def pooled_as(self, data: Dataset) -> Any:
        """If each seed has a split of its own, what identifies the data of all; otherwise None."""
        return data.resplits and (data.resplits, self.hold_out, self.withholding)


def experiments_of(
    configs: Sequence[Config], *, accelerated: bool | None = None
) -> list[Experiment]:
    """Build each config's objects, after loading the data where that chooses any of them."""
    devices.start()
    return [from_config(config, data, accelerated=accelerated) for config, data in settle(configs)]


def from_config(
    config: Config, data: Dataset | None = None, *, accelerated: bool | None = None
) -> Experiment:
    """`accelerated` says what `train.precision=auto` is for; by default, this process's device."""
    values = config.values
    severities = values["severities"]
    if values["results_dir"] in (None, ""):
        raise InputError("results_dir must name a folder.")
    shifts = build(values.get("shift", {}), "shift")
    withholding = ",".join(name for name in shifts if isinstance(shifts[name], Withholding))
    changed = config.changed | ({"shift": withholding} if withholding else {})
    train = call(TrainSettings, values["train"], "train")
    return Experiment(
        labels=Labels(**config.chose, variant=variant_label(changed), seed=values["seed"]),
        source=build(values["dataset"], "dataset"),
        recipe=Recipe(
            architecture=build(values["network"], "network"),
            training=dataclasses.replace(train, precision=train.dtype(accelerated)),
            seed=values["seed"],
        ),
        method=build(values["method"], "method"),
        calibrator=build(values["calibrator"], "calibrator"),
        shifts=shifts,
        metrics=build(values.get("metric", {}), "metric"),
        severities=None if severities in ("all", ["all"], None) else _several(severities),
        ood=_names(values["ood"]),
        default_ood="ood" not in keys_of(config.arguments),
        hold_out=_names(values["hold_out"]),
        loaded=data,
        optional=config.optional,
        command=config.command,
        batch_size=values["eval"]["batch_size"],
        results_dir=Path(str(values["results_dir"])).expanduser(),
    )


def _names(value: Any) -> tuple[str, ...]:
    return () if value in ("none", None) else tuple(dict.fromkeys(map(str, _several(value))))


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list) else (value,)
