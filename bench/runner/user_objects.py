"""Python objects in the place of a config's options, and what tables call them."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from shiftbench.core.errors import InputError, check_kind
from shiftbench.datasets.testsets import GeneratedShift
from shiftbench.runner.experiment import Experiment
from shiftbench.store.keys import describe
from shiftbench.store.runs import variant_label


@dataclasses.dataclass(frozen=True)
class Objects:
    """The objects that a caller gives; None leaves the choice to the config."""

    method: Any = None
    network: Any = None
    calibrator: Any = None
    shift: Mapping[str, Any] | None = None
    metric: Mapping[str, Any] | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        for group in ("method", "network", "calibrator", "shift", "metric"):
            if isinstance(value := getattr(self, group), str):
                raise InputError(f'{group}= takes objects. For an option, pass "{group}={value}".')
        for group, named in (("shift", self.shift), ("metric", self.metric)):
            if not isinstance(named, Mapping | None):
                raise InputError(f'Name each {group}, as in {group}={{"mine": ...}}.')
        if self.name is not None and not (isinstance(self.name, str) and self.name.strip()):
            raise InputError(f"name must be some text; got {self.name!r}.")

    @property
    def single(self) -> dict[str, Any]:
        """The method, network and calibrator, as far as they are given."""
        parts = {"method": self.method, "network": self.network, "calibrator": self.calibrator}
        return {group: part for group, part in parts.items() if part is not None}

    def put_into(self, experiment: Experiment) -> Experiment:
        replace, single = dataclasses.replace, self.single
        shifts = {name: _shift(name, shift) for name, shift in (self.shift or {}).items()}
        changed = replace(
            experiment,
            method=single.get("method", experiment.method),
            recipe=replace(
                experiment.recipe,
                architecture=single.get("network", experiment.recipe.architecture),
            ),
            calibrator=single.get("calibrator", experiment.calibrator),
            shifts=experiment.shifts | shifts,
            metrics=experiment.metrics | dict(self.metric or {}),
        )
        names: dict[str, Any] = {group: type(part).__name__ for group, part in single.items()}
        if self.name:
            names["method"] = self.name
        own = [variant_label(_changes(part, group)) for group, part in single.items()]
        variant = " ".join(filter(None, [*own, experiment.labels.variant]))
        labels = replace(experiment.labels, **names, variant=variant)
        is_plain = not (names or self.shift or self.metric)
        return replace(changed, labels=labels, command=experiment.command if is_plain else "")


def _shift(name: str, shift: Any) -> Any:
    match shift:
        case (transform, amounts):
            check_kind(f"The amounts of shift.{name}", amounts, Iterable)
            return GeneratedShift(transform, tuple(amounts))
        case _ if callable(shift):
            raise InputError(f'Give a function with its amounts: shift={{"{name}": (f, [1, 2])}}.')
    return shift


def _changes(part: Any, where: str) -> dict[str, Any]:
    """The fields of a dataclass that are not at their defaults, under dotted names."""
    changes: dict[str, Any] = {}
    described = describe(part)
    for field in dataclasses.fields(part):
        value, name = getattr(part, field.name), f"{where}.{field.name}"
        factory = field.default_factory
        default = field.default if factory is dataclasses.MISSING else factory()
        if not field.repr or describe(value) == describe(default):
            continue
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            changes |= {name: type(value).__name__} | _changes(value, name)
        else:
            changes[name] = described[field.name]
    return changes
