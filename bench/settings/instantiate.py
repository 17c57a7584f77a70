"""From a config's plain values to objects."""

import inspect
import pkgutil
from typing import Any

from shiftbench.core.errors import InputError, unknown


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
        return call(_target(str(node["_target_"])), arguments, where)
    except ImportError as error:
        raise InputError(f"Cannot import {where}: {str(error).splitlines()[0]}") from error


def _target(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ValueError) as error:
        raise ImportError(error) from error


def call(target: Any, arguments: dict[str, Any], where: str) -> Any:
    signature = inspect.signature(target)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        valid = [f"{where}.{name}" for name in signature.parameters]
        for name in arguments.keys() - signature.parameters.keys():
            raise unknown("key", f"{where}.{name}", valid) from error
        raise InputError(f"{where}: {error}.") from error
    return target(**build(arguments, where))
