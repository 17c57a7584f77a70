"""Identity: hashes of settings and data, and of the code that they reach."""

import dataclasses
from typing import Any

from shiftbench.store.hashes import digest
from shiftbench.store.syntax import versions
from shiftbench.store.walk import Walk, walk_definition


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """`code` is the same on any machine; `key` also changes with the libraries that are used.

    `custom` says that some of the code is the user's own.
    """

    code: str
    key: str
    custom: bool


def fingerprint(*parts: Any) -> Fingerprint:
    """Hash the values in `parts`, and every class and function that they can reach."""
    walks = [Walk()]
    walks[0].hidden.append(walks[0].describe(parts))
    seen = set()
    for walk in walks:
        for definition in walk.definitions:
            if definition not in seen:
                seen.add(definition)
                walks.append(walk_definition(definition))
    code = digest([walk.digest for walk in walks])
    libraries = sorted(set().union(*(walk.libraries for walk in walks)))
    custom = any(walk.package not in (None, "shiftbench") for walk in walks)
    return Fingerprint(code, digest([code, libraries, versions()]), custom)


def key(*parts: Any) -> str:
    """The name under which work that depends on `parts` alone may be stored and reused."""
    return fingerprint(*parts).key


def describe(value: Any, *, files: bool = True) -> Any:
    """`value` as JSON data to read: code by its bare name, arrays and files as `NAME#HASH`."""
    return Walk(files=files).describe(value)


def definitions(value: Any) -> list[Any]:
    """The classes and functions that stand in `value` itself."""
    walk = Walk()
    walk.describe(value)
    return list(dict.fromkeys(walk.definitions))


def flatten(values: Any, prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names."""
    if not isinstance(values, dict):
        return {prefix.removesuffix("."): values}
    parts = (flatten(value, f"{prefix}{name}.") for name, value in values.items())
    return {name: value for part in parts for name, value in part.items()}
