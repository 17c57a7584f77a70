"""Hashes of plain data and of files, and what is remembered for the length of one request."""

# Any text is tried as a path here, and pathlib raises on some where os.path says no.
# ruff: noqa: PTH110, PTH111

import functools
import hashlib
import json
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


MAX_HASHED_BYTES = 2**30
"""A larger file or folder in a setting counts by sizes and times instead of its content."""


_CACHES: list[Any] = []


def digest(value: Any) -> str:
    """A short hash of plain JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def per_request(function: Function) -> Function:
    """Cache `function` until `begin_request`, since files and globals may change between runs."""
    _CACHES.append(functools.cache(function))
    return _CACHES[-1]


def begin_request() -> None:
    for cached in _CACHES:
        cached.cache_clear()


@per_request
def nonce() -> str:
    """Text for the key of what cannot be hashed, which no later request will have."""
    return uuid.uuid4().hex


@per_request
def named_file(path: Path) -> str:
    """`NAME#HASH` of a file or a folder; empty if there is none, or it is one that we stand in."""
    path = Path(os.path.expanduser(path))
    if not os.path.exists(path) or Path.cwd().is_relative_to(path.resolve()):
        return ""
    files = sorted(x for x in (path, *path.rglob("*")) if x.is_file())
    is_large = sum(file.stat().st_size for file in files) > MAX_HASHED_BYTES
    states = {
        file.relative_to(path).as_posix(): (file.stat().st_size, file.stat().st_mtime_ns)
        if is_large
        else hashlib.sha256(file.read_bytes()).hexdigest()
        for file in files
    }
    return f"{path.name}#{digest(states)[:12]}"
