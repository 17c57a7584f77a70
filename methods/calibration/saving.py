"""Fitted calibrators as arrays and JSON data. Nothing in a file is ever run or imported."""

import dataclasses
import math
import types
import typing
from collections.abc import Mapping
from typing import Any

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.methods.calibration import curves, linear, order_preserving, platt
from shiftbench.methods.calibration.arrays import Scale
from shiftbench.methods.calibration.calibrator import Fitted, Uncalibrated
from shiftbench.methods.calibration.can import FittedAlternatingNormalisation
from shiftbench.methods.calibration.dirichlet_gp import FittedDirichletGP
from shiftbench.methods.calibration.ensemble_temperature import FittedEnsembleTemperature
from shiftbench.methods.calibration.isotonic import FittedMulticlassIsotonic
from shiftbench.methods.calibration.logit_map import LogitMap
from shiftbench.methods.calibration.spread import FittedSpread
from shiftbench.methods.calibration.temperature import FittedTemperature

CALIBRATORS: dict[str, type] = {
    "none": Uncalibrated,
    "temperature": FittedTemperature,
    "vector": linear.FittedVector,
    "matrix": linear.FittedMatrix,
    "dirichlet": linear.FittedDirichlet,
    "platt": platt.FittedPlatt,
    "scaling_binning": platt.FittedScalingBinning,
    "one_vs_rest": curves.OneVsRest,
    "multiclass_isotonic": FittedMulticlassIsotonic,
    "ensemble_temperature": FittedEnsembleTemperature,
    "logit_map": LogitMap,
    "order_invariant": order_preserving.FittedOrderInvariant,
    "dirichlet_gp": FittedDirichletGP,
    "spread": FittedSpread,
    "can": FittedAlternatingNormalisation,
}
KINDS: dict[str, type] = {
    **CALIBRATORS,
    "scale": Scale,
    "steps": curves.Steps,
    "polyline": curves.Polyline,
    "layer": order_preserving.DenseWeights,
}
"""Files hold these names and the classes' field names, so neither may change or change meaning."""

NAMES = {kind: name for name, kind in KINDS.items()}


def to_arrays(fitted: Fitted) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays, and JSON data with the keys `kind` and `fields` that refers to them by name."""
    arrays: dict[str, np.ndarray] = {}

    def encode(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[path] = np.asarray(value, np.float64)
            return path
        if isinstance(value, tuple):
            return [encode(item, f"{path}.{index}") for index, item in enumerate(value)]
        if isinstance(value, int | float):
            return value
        if type(value) not in NAMES:
            raise InputError(f"Only built-in calibrators can be saved, not {type(value).__name__}.")
        names = [field.name for field in dataclasses.fields(value)]
        fields = {name: encode(getattr(value, name), f"{path}.{name}") for name in names}
        return {"kind": NAMES[type(value)], "fields": fields}

    return arrays, encode(fitted, "fitted")


def from_arrays(arrays: Mapping[str, np.ndarray], about: Mapping[str, Any]) -> Fitted:
    """The inverse of `to_arrays`. Further arrays, and further keys of `about`, are ignored."""
    try:
        return _record(about, tuple(CALIBRATORS.values()), arrays)
    except KeyError as error:
        raise InputError(f"The saved calibrator is damaged: it lacks {error}.") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The saved calibrator cannot be read: {error}") from error


def _record(data: Any, allowed: tuple[type, ...], arrays: Mapping[str, np.ndarray]) -> Any:
    kind = KINDS.get(data["kind"])
    if kind is None or kind not in allowed:
        raise ValueError(f"{data['kind']!r:.40} is unknown here. It may be from a newer release.")
    hints, fields = typing.get_type_hints(kind), dict(data["fields"])
    if unknown := fields.keys() - hints.keys():
        raise ValueError(f"{data['kind']} has no field {min(unknown)!r:.40}.")
    return kind(**{name: _decode(value, hints[name], arrays) for name, value in fields.items()})


def _decode(data: Any, hint: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The value of a field whose annotation is `hint`."""
    options = typing.get_args(hint)
    if hint is np.ndarray:
        if arrays[data].dtype.kind != "f" or not np.isfinite(arrays[data]).all():
            raise ValueError(f"{data} must hold finite numbers.")
        return arrays[data]
    if hint in (int, float):
        if type(data) not in (int, hint) or not math.isfinite(data) or (hint is int and data < 0):
            raise ValueError(f"{data!r:.40} is not a valid {hint.__name__}.")
        return hint(data)
    if typing.get_origin(hint) is tuple:
        hints = options[:1] * len(data) if options[-1] is ... else options
        if not isinstance(data, list) or not data or len(data) != len(hints):
            raise ValueError(f"{data!r:.40} is not a list of the right length.")
        return tuple(_decode(*pair, arrays) for pair in zip(data, hints, strict=True))
    return _record(data, options if isinstance(hint, types.UnionType) else (hint,), arrays)
