"""Regression predictions from named arrays: `targets`, `mean` and `std`."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from shiftbench.core.errors import InputError, unknown
from shiftbench.scoring.inputs.arrays import (
    KINDS,
    SHIFTS,
    as_array,
    column_of,
    floats,
    locator,
    prefix_of,
)
from shiftbench.scoring.inputs.raw import RawPredictions, RawSet

NAMES = ("targets", "mean", "std")
KEYS = tuple(prefix + name for prefix in SHIFTS for name in NAMES)


def are_among(arrays: Mapping[str, object]) -> bool:
    """A classifier's file may hold a `mean` and `std` of its own, such as those of its inputs."""
    names = {name.lower() for name in arrays}
    return bool(names & {"mean", "std"}) and not names & {*KINDS, "confidence"}


def from_arrays(arrays: Mapping[str, ArrayLike | None], *, source: str = "") -> RawPredictions:
    """`mean` and `std` are [N], or [S, N] for members; `val_` and `ood_` name further sets."""
    found = _found(arrays, source)
    sets = {
        prefix: _set(found, prefix, source, labelled=prefix != "ood_")
        for prefix in SHIFTS
        if not prefix or any(key.startswith(prefix) for key in found)
    }
    validation = sets.pop("val_", None)
    return RawPredictions(list(sets.values()), validation)


def unlabelled(arrays: Mapping[str, ArrayLike | None]) -> RawSet:
    return _set(_found(arrays, ""), "", "", labelled=False)


def _found(arrays: Mapping[str, ArrayLike | None], source: str) -> dict[str, np.ndarray]:
    within, found = prefix_of(source), {}
    for name in arrays:
        if name.lower() not in KEYS:
            if not source or name.lower().startswith(("val", "cal", "ood")):
                raise InputError(f"{within}{unknown('key', name, KEYS)}")
        elif (value := arrays[name]) is not None:
            array = as_array(value, within + name)
            found[name.lower()] = floats(array, within + name).astype(np.float64)
    return found


def _set(found: dict[str, np.ndarray], prefix: str, source: str, *, labelled: bool) -> RawSet:
    within = prefix_of(source)
    names = [prefix + name for name in NAMES]
    if missing := [name for name in names[not labelled :] if name not in found]:
        raise InputError(
            f"{within}Give {', '.join(names[not labelled :])}; {missing[0]} is missing."
        )
    mean, std = found[names[1]], found[names[2]]
    if mean.shape != std.shape or mean.ndim not in (1, 2) or mean.size == 0:
        raise InputError(
            f"{within}{names[1]} and {names[2]} must both be [N], or both [S, N]; "
            f"got {mean.shape} and {std.shape}."
        )
    values = np.stack([mean, std], axis=-1)
    if mean.ndim == 1 or (mean.shape[1] == 1 and np.size(found.get(names[0], ())) != 1):
        values = values.reshape(1, -1, 2)
    targets = None
    if labelled:
        targets = column_of(found, names[0], names[1], values.shape[1], source)
    locate = locator(source, f"{prefix}mean and {prefix}std", len(values))
    return RawSet("gaussian", values, targets, locate, SHIFTS[prefix])
