"""Cache keys: hashes of settings, data, and the source code behind the configured objects."""

import dataclasses
import functools
import hashlib
import json
import types
import uuid
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shiftbench.datasets.dataset import Split
from shiftbench.sources import code_behind, versions

_REQUEST = [uuid.uuid4().hex]

UNDESCRIBED = {"described": False}
"""The metadata of a dataclass's field that keys leave out."""


def digest(value: Any) -> str:
    """A short hash of plain JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def key(*parts: Any) -> str:
    """Changes with any value in `parts`, any file that their code imports, and the libraries."""
    return digest([source_key(*parts), versions()])


def source_key(*parts: Any) -> str:
    """Like `key`, but the same under any version of JAX and NumPy."""
    found = _Found(modules=set(), opaque=[])
    described = _describe(parts, found)
    code = code_behind(sorted(found.modules))
    unknown = [id(value) for value in found.opaque] + [None for each in code if each is None]
    return digest([described, code, unknown and [_REQUEST, unknown]])


def begin_request() -> None:
    """Renew the keys of code that has no file, and of values that cannot be described."""
    _REQUEST[:] = [uuid.uuid4().hex]


def describe(value: Any) -> Any:
    """`value` as plain JSON data, with code by its name and arrays by their hash."""
    return _describe(value, _Found(modules=set(), opaque=[]))


class _Found(NamedTuple):
    modules: set[str]
    opaque: list[Any]


def _describe(value: Any, found: _Found) -> Any:
    def inner(part: Any) -> Any:
        return _describe(part, found)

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
            found.modules.add(value.__name__)
            return value.__name__
        case type() | types.FunctionType():
            found.modules.add(value.__module__)
            if "<" in value.__qualname__:  # A lambda or a closure.
                found.opaque.append(value)
            return f"{value.__module__}.{value.__qualname__}"
        case _ if dataclasses.is_dataclass(value):
            names = [x.name for x in dataclasses.fields(value) if x.metadata != UNDESCRIBED]
            fields = {name: getattr(value, name) for name in names}
            return inner({"_target_": type(value), **fields})
        case _ if hasattr(value, "__wrapped__"):
            return inner(value.__wrapped__)
        case _:
            found.opaque.append(value)
            return inner(type(value))


def flatten(values: Any, prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names."""
    if not isinstance(values, dict):
        return {prefix.removesuffix("."): values}
    parts = (flatten(value, f"{prefix}{name}.") for name, value in values.items())
    return {name: value for part in parts for name, value in part.items()}
