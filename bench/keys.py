"""Cache keys: hashes of settings, data, and the source code behind the configured objects."""

import dataclasses
import functools
import hashlib
import json
import types
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from shiftbench.datasets.dataset import Split
from shiftbench.sources import code_behind, versions


def digest(value: Any) -> str:
    """A short hash of plain JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def key(*parts: Any) -> str:
    """Changes with any value in `parts`, and with any file that their code imports."""
    modules: set[str] = set()
    described = describe(parts, modules)
    return digest([described, versions(), [code_behind(name) for name in sorted(modules)]])


def describe(value: Any, modules: set[str]) -> Any:
    """`value` as plain JSON data; the modules that define its code are added to `modules`.

    What cannot be described differs each time, so it is never answered from the cache.
    """

    def inner(part: Any) -> Any:
        return describe(part, modules)

    match value:
        case None | bool() | int() | float() | str():
            return value
        case Path():
            return str(value)
        case np.generic():
            return value.item()
        case np.ndarray():
            return Split(value).fingerprint
        case Split():
            return value.fingerprint
        case tuple() | list():
            return [inner(item) for item in value]
        case dict():
            return {str(name): inner(item) for name, item in value.items()}
        case functools.partial():
            return inner([value.func, value.args, value.keywords])
        case types.ModuleType():
            modules.add(value.__name__)
            return value.__name__
        case type() | types.FunctionType():
            modules.add(value.__module__)
            name = f"{value.__module__}.{value.__qualname__}"
            return f"{name}@{uuid.uuid4().hex}" if "<" in name else name
        case _ if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return inner({"_target_": type(value), **fields})
        case _ if hasattr(value, "__wrapped__"):
            return inner(value.__wrapped__)
        case _:
            return uuid.uuid4().hex
