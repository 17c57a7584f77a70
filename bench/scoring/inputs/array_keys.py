"""Users' arrays, from any framework, under the keys by which we read them."""

import contextlib
import difflib
import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from shiftbench.core.errors import InputError, unknown
from shiftbench.datasets.readers.table import check_size
from shiftbench.scoring.inputs.names import Names
from shiftbench.scoring.inputs.raw import MAX_VALUES

PREFIXES = ("", "val_", "ood_")
VALUES = ("logits", "probs")
BY_CLASS = {"label": "labels", "logits": "logits", "probs": "probs"}
TOP_LABEL = {"pred": "pred_label", "confidence": "confidence", "correct": "correct"}
GAUSSIAN = {"target": "targets", "mean": "mean", "std": "std"}
NAMES_A_SET = re.compile(
    r"(?=.*(logit|prob|label))(.*_)?(val(id(ation)?)?|cal(ib(ration)?)?|ood)(_|$)"
)


def by_key(
    arrays: Mapping[str, Any], names: Names, where: str, *, strict: bool
) -> dict[str, np.ndarray]:
    """The arrays that play a role. Unless `strict`, others are not read, but may be no slips."""
    kept = names.kept(list(arrays), where)
    if strict:
        kept = [name for name in kept if arrays[name] is not None]
    elif "labels" in kept and not names.label:
        kept = [name for name in kept if name != "true_label"]
    roles = _roles(kept, names, where)
    keys = {}
    for prefix in PREFIXES:
        own = {x[len(prefix) :]: x for x in kept if x.lower().startswith(prefix)}
        for role, key in roles.items():
            if not prefix:
                for name in names.find(role, kept, where):
                    keys[key] = name
            elif role not in TOP_LABEL:
                same = [x for x in names.given(role) if x in own]
                for name in same or Names().find(role, [*own], where):
                    keys[prefix + key] = own[name]
    if any(len(names.find(x, kept, where)) > 1 for x in ("probs", "logits") if names.given(x)):
        raise InputError(f"{where}--probs or --logits must name one array.")
    if "target" not in roles and "classes" in kept:
        keys["classes"] = "classes"
    for name in kept:
        if name not in keys.values():
            _check_unused(name, roles, keys, where, strict=strict)
    keys.pop("ood_labels", None)
    has_values = bool(keys.keys() & {"logits", "probs"})
    found = {}
    for key, name in keys.items():
        # A file's further arrays are only evidence, and may well be pickles.
        spare = not strict and has_values and key in ("classes", *TOP_LABEL.values())
        with contextlib.suppress(InputError) if spare else contextlib.nullcontext():
            found[key] = _as_array(arrays[name], where + name)
    if strict and (columns := _columns([arrays[keys[x]] for x in keys if x.endswith(VALUES)])):
        found["columns"] = np.array(columns)
    return found


def _columns(values: list[Any]) -> tuple[str, ...]:
    """The names of the classes' columns, where the values are DataFrames that name them."""
    named = {tuple(map(str, x.columns)) for x in values if hasattr(x, "columns")}
    named = {x for x in named if x != tuple(map(str, range(len(x))))}
    if len({frozenset(x) for x in named}) < len(named):
        raise InputError("The DataFrames of all sets must have their columns in one order.")
    return named.pop() if len(named) == 1 else ()


def _roles(kept: list[str], names: Names, where: str) -> dict[str, str]:
    """A classifier's file may hold a `mean` and `std` of its own, such as those of its inputs."""
    if names.mean or names.std:
        return GAUSSIAN
    if names.confidence or names.correct:
        return {"label": "labels"} | TOP_LABEL
    lower = {name.lower() for name in kept}
    kinds = [x for x in ("logits", "probs") if names.given(x)] or [*lower & {"logits", "probs"}]
    if len(kinds) == 1:
        other = "probs" if kinds == ["logits"] else "logits"
        if names.given(kinds[0]) or not any(x.endswith(f"_{other}") for x in lower):
            return {x: key for x, key in BY_CLASS.items() if x != other} | TOP_LABEL
    if lower >= {*GAUSSIAN.values()} and not (kinds or "confidence" in lower):
        return GAUSSIAN
    classifies = any(names.find(x, kept, where) for x in ("logits", "probs", "confidence"))
    if not classifies and ("mean" in lower or names.find("std", kept, where)):
        return GAUSSIAN
    return BY_CLASS | TOP_LABEL


def _check_unused(
    name: str, roles: dict[str, str], keys: dict[str, str], where: str, *, strict: bool
) -> None:
    main = GAUSSIAN if "target" in roles else BY_CLASS
    valid = [prefix + key for prefix in PREFIXES for key in main.values()]
    if main is GAUSSIAN:
        misspelt = name.lower().startswith(("val", "cal", "ood"))
    else:
        absent = set(valid) - {*keys, "ood_labels", name}
        similar = difflib.get_close_matches(name.lower(), absent, cutoff=0.85)
        misspelt = name not in valid and bool(similar or NAMES_A_SET.match(name.lower()))
        valid += ["true_label", *TOP_LABEL.values(), "classes"]
    if strict or misspelt:
        advice = " --label, --probs and --logits name others." if where else ""
        raise InputError(f"{where}{unknown('key', name, valid)}{advice}")


def _as_array(value: Any, what: str) -> np.ndarray:
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        value = [_as_array(part, what) for part in value]
    elif hasattr(value, "detach"):
        value = _from_torch(value.detach().cpu())
    try:
        array = np.asarray(value)
        if array.dtype == object:
            array = np.array(array.tolist())
    except ValueError:
        raise InputError(f"{what} is ragged: its rows or members differ in length.") from None
    check_size(what, array.shape, MAX_VALUES)
    return array


def _from_torch(tensor: Any) -> np.ndarray:
    if str(tensor.dtype) != "torch.bfloat16":
        return tensor.numpy()
    from ml_dtypes import bfloat16

    return tensor.view(sys.modules["torch"].int16).numpy().view(bfloat16)
