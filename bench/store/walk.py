"""Describe values, and follow each class and function to the values that it reads.

Code counts as it is loaded in this process. So where it lies, how it is imported and what else its
file holds make no difference.
"""

# Any text is tried as a path here, and pathlib raises on some where os.path says no.
# ruff: noqa: PTH110, PTH112, PTH113, PTH117

import contextlib
import dataclasses
import enum
import functools
import hashlib
import importlib.util
import inspect
import logging
import os
import pkgutil
import re
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np

from shiftbench.datasets.dataset import Split
from shiftbench.store.hashes import digest, named_file, nonce, per_request
from shiftbench.store.syntax import LIBRARIES, library_version, syntax_of

UNDESCRIBED = {"described": False}
"""The metadata of a dataclass's field that keys leave out."""

BOOKKEEPING = re.compile(r"_.*_|_[a-z]+__.*|_abc_impl|_is_(runtime_)?protocol|_field_defaults")
"""The attributes that Python and Flax add to classes and modules."""

OUTPUT = re.compile(r"(^|_)(log|out|output|save|cache)_?(dir|folder|file|path|to)$")


@dataclasses.dataclass
class Walk:
    """Describes settings or, with a `package`, the values that one of its definitions reads.

    On the way it lists the `definitions` and `libraries` met, and in `hidden` what counts for the
    hash but would clutter a description.
    """

    package: str | None = None
    files: bool = True
    definitions: list[Any] = dataclasses.field(default_factory=list)
    libraries: set[str] = dataclasses.field(default_factory=set)
    hidden: list[Any] = dataclasses.field(default_factory=list)
    within: list[Any] = dataclasses.field(default_factory=list)

    @functools.cached_property
    def digest(self) -> str:
        return digest(self.hidden)

    def describe(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float):
            return value
        if any(value is outer for outer in self.within):
            return "itself"
        self.within.append(value)
        try:
            return self._described(value)
        except Exception:  # Such as a lock: as a setting, it is never answered from the cache.
            if not self.package:
                self.libraries.add(f"{nonce()} {id(value)}")
            return type(value).__name__
        finally:
            self.within.pop()

    def _described(self, value: Any) -> Any:
        jax = sys.modules.get("jax")
        match value:
            case enum.Enum():
                self.hidden.append(self.describe(value.value))
                return f"{self.describe(type(value))}.{value.name}"
            case str() | Path():
                return self._text(value)
            case Split():
                return value.fingerprint
            case np.number() | np.bool() if value.itemsize <= 8:
                return self.describe(value.item())
            case np.ndarray() if type(value) in (np.ndarray, np.memmap) and value.dtype != object:
                content = hashlib.sha256(f"{value.dtype}{value.shape}".encode())
                content.update(value.ravel().view(np.uint8).data)
                return f"#{content.hexdigest()[:12]}"
            case _ if jax and isinstance(value, jax.Array):
                is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
                return self.describe(np.asarray(jax.random.key_data(value) if is_key else value))
            case _ if jax and isinstance(value, jax.numpy.ufunc):
                return value.__name__
            case logging.Logger():
                return "logger"
            case bytes():
                return f"#{hashlib.sha256(value).hexdigest()[:12]}"
            case tuple() | list():
                self.hidden.append(self.describe(type(value)))
                return [self.describe(item) for item in value]
            case set() | frozenset():
                return [self.describe(item) for item in sorted(value, key=repr)]
            case dict() | types.MappingProxyType():
                names = [x if type(x) is str else repr(self.describe(x)) for x in value]
                self.hidden += [names, self.describe(getattr(value, "default_factory", None))]
                return dict(zip(names, map(self.describe, value.values()), strict=True))
            case functools.partial():
                return self.describe([value.func, value.args, value.keywords])
            case property(fget=function) | functools.cached_property(func=function):
                return self.describe(function)
            case type() | types.FunctionType() | types.ModuleType():
                return self._code(value)
            case _ if dataclasses.is_dataclass(value):
                names = [x.name for x in dataclasses.fields(value) if x.metadata != UNDESCRIBED]
                fields = {name: self._field(value, name) for name in names}
                return {"_target_": self.describe(type(value)), **fields}
            case _ if "__wrapped__" in dir(value) and not self.follows(_package(type(value))):
                return self._unwrapped(value)
        return self._object(value)

    def _field(self, owner: Any, name: str) -> Any:
        """A setting that says where output goes is no input, whatever lies there."""
        value = getattr(owner, name, None)
        if isinstance(value, str | Path) and OUTPUT.search(name):
            return Path(value).name
        return self.describe(value)

    def _text(self, value: str | Path) -> str:
        """A user's own setting may name a file. In code, a path counts without its folders."""
        text = str(value)
        if self.package:
            return _without_place(text)
        owners = [
            x
            for x in self.within
            if dataclasses.is_dataclass(x) or isinstance(x, functools.partial)
        ]
        is_users = self.files and owners and _package(type(owners[-1])) != "shiftbench"
        is_word = isinstance(value, str) and text.isidentifier() and not os.path.isfile(text)
        return text if is_word or not is_users else named_file(Path(text)) or text

    def _code(self, value: Any) -> str:
        package = _package(value)
        is_module = isinstance(value, types.ModuleType)
        is_local = isinstance(value, types.FunctionType) and "<" in value.__qualname__
        if self.follows(package):
            self.definitions.append(value)
            if is_local and not self.package:
                return f"{value.__name__}#{walk_definition(value).digest[:8]}"
            return "module" if is_module else value.__name__
        is_wrapper = "__wrapped__" in vars(value) and not isinstance(value, type)
        is_placed = not (is_module or is_wrapper or package in sys.stdlib_module_names)
        place = value.__module__ if is_placed else ""
        self.libraries.add(f"{place} {value.__name__} {library_version(package)}")
        if is_wrapper:
            return self._unwrapped(value)
        if is_local:  # Such as an optimiser or an initialiser, with its settings in its closure.
            return f"{value.__name__}#{digest(self.describe(_closure(value)))[:8]}"
        return value.__name__

    def follows(self, package: str) -> bool:
        """Installed packages count by their version, except those that a setting comes from."""
        if package in LIBRARIES or package in sys.stdlib_module_names:
            return False
        return self.package in (None, package) or library_version(package) is None

    def _unwrapped(self, value: Any) -> Any:
        """A jitted or cached function, with its rules for derivatives or for other types."""
        rules = [getattr(value, name, None) for name in ("fwd", "bwd", "jvp")]
        for rule in (*rules, *getattr(value, "registry", {}).values()):
            if rule and self.follows(_package(rule)):
                self.hidden.append(self.describe(rule))
        return self.describe(value.__wrapped__)

    def _object(self, value: Any) -> str:
        """Any other object counts by what `copy` would take of it."""
        state = value.__reduce_ex__(2)
        if not isinstance(state, str):
            state = [*state[:3], *(list(items or ()) for items in state[3:5])]
        inner = Walk(self.package or "shiftbench", within=self.within)
        inner.hidden.append(inner.describe(state))
        self.definitions += inner.definitions
        self.libraries |= inner.libraries
        return f"{getattr(value, '__name__', type(value).__name__)}#{inner.digest[:8]}"


@per_request
def walk_definition(definition: Any) -> Walk:
    """Walk one function, class or module, without the definitions that it refers to."""
    walk = Walk(_package(definition))
    if isinstance(definition, types.FunctionType):
        _add_function(walk, definition)
        return walk
    own = {
        name: value
        for name, value in sorted(vars(definition).items())
        if not BOOKKEEPING.fullmatch(name) or _is_written(value, walk)
    }
    fields = dataclasses.fields(definition) if dataclasses.is_dataclass(definition) else ()
    factories = {x.name: x.default_factory for x in fields if callable(x.default_factory)}
    bases = getattr(definition, "__bases__", ())
    walk.hidden.append(walk.describe([bases, [x.name for x in fields], factories, own]))
    return walk


def _add_function(walk: Walk, function: types.FunctionType) -> None:
    code = function.__code__
    syntax = syntax_of(code, built_in=walk.package == "shiftbench")
    local = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    read = []
    for first, *rest in syntax.names:
        if first in syntax.imports:
            value = _imported(syntax.imports[first], function, walk)
        elif first in function.__globals__ and first not in local and not first.startswith("__"):
            value = function.__globals__[first]
        else:
            walk.hidden.append([first, *rest])
            continue
        while rest and isinstance(value, types.ModuleType) and walk.follows(_package(value)):
            value = getattr(value, rest.pop(0), None)
        read.append(value)
        is_state = first in syntax.written and isinstance(value, dict | list | int | float | None)
        walk.hidden.append(first if is_state else ".".join([str(walk.describe(value)), *rest]))
    attributes = {x: y for x, y in vars(function).items() if not x.startswith("_")}
    bound = [_closure(function), function.__defaults__, function.__kwdefaults__, attributes]
    walk.hidden += [syntax.digest, walk.describe(bound)]
    if walk.package != "shiftbench" and re.search(
        "load|read|fromfile|fromtxt|memmap", " ".join(code.co_names)
    ):
        named = [x for x in (*syntax.literals, *read) if isinstance(x, str | Path)]
        folders = [Path(), Path(code.co_filename).parent, *map(Path, named)]
        paths = (folder / name for name in named for folder in folders)
        walk.hidden.append(sorted({named_file(x) for x in paths if os.path.isfile(x)}))


def _imported(name: str, function: types.FunctionType, walk: Walk) -> Any:
    """What an import inside `function` gives; a library is only named, and not loaded."""
    name = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
    package = name.partition(".")[0]
    if walk.follows(package):
        with contextlib.suppress(ImportError, AttributeError):
            return pkgutil.resolve_name(name)
    walk.libraries.add(f"{package} {library_version(package)}")
    return name


def _is_written(method: Any, walk: Walk) -> bool:
    """Whether a special method stands in the source, and was not made by `dataclasses`."""
    method = inspect.unwrap(method)
    return (
        isinstance(method, types.FunctionType)
        and walk.follows(_package(method))
        and method.__name__ != "__repr__"
        and not method.__code__.co_qualname.startswith("__create_fn__")
    )


def _closure(function: types.FunctionType) -> list[Any]:
    cells = function.__closure__ or ()
    return [cell.cell_contents for cell in cells if cell != types.CellType()]


def _package(code: Any) -> str:
    if isinstance(code, types.ModuleType):
        return code.__name__.partition(".")[0]
    module = getattr(code, "__globals__", {}).get("__name__") or getattr(code, "__module__", "")
    return "builtins" if module.startswith("namedtuple_") else module.partition(".")[0]


def _without_place(text: str) -> str:
    if not (os.path.isabs(text) and os.path.exists(text)):
        return text
    return "folder" if os.path.isdir(text) else Path(text).name
