"""Which code stands behind a module: its source, its imports' source, and library versions."""

import ast
import functools
import hashlib
import importlib.machinery
import importlib.metadata
import importlib.util
import re
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from shiftbench import IMPORTED_AT

THIS_PROCESS = uuid.uuid4().hex

LIBRARIES = ("flax", "jax", "jaxlib", "numpy", "optax", "scipy")
"""Their versions are in every key."""

_path = functools.cache(Path)


@functools.cache
def versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in LIBRARIES}


def code_behind(roots: Iterable[str]) -> list[dict[str, str] | None]:
    """For each module in `roots`, its state and that of all that it imports, directly or not.

    Source is followed within shiftbench, within the root's own package and wherever it is not an
    installed library; other libraries count by their version. None for code that was typed into a
    notebook or a prompt.
    """
    source_file, state_of_file = functools.cache(_source_file), functools.cache(_state_of_file)
    return [_code_behind(root, source_file, state_of_file) for root in roots]


def _code_behind(
    root: str,
    source_file: Callable[[str], Path | None],
    state_of_file: Callable[[str, Path], tuple[str, tuple[str, ...]]],
) -> dict[str, str] | None:
    followed = {"shiftbench", root.partition(".")[0]}
    states: dict[str, str] = {}
    pending = [root]
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in states or package in sys.stdlib_module_names or package in LIBRARIES:
            continue
        path = source_file(name)
        if path is None:
            if name == root:
                return None
        elif package in followed or not {"site-packages", "dist-packages"} & set(path.parts):
            states[name], imports = state_of_file(name, path)
            pending += imports
        else:
            states[package] = _library_version(package)
    return states


def _source_file(name: str) -> Path | None:
    """Where a module's code lies, found without running any; None if `name` is no module."""
    if name in sys.modules:
        file = getattr(sys.modules[name], "__file__", None)
        return _path(file) if file and _path(file).is_file() else None
    spec = _spec(name)
    return Path(spec.origin) if spec and spec.has_location and spec.origin else None


def _spec(name: str) -> importlib.machinery.ModuleSpec | None:
    """`importlib.util.find_spec` would import the packages above `name`."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent, _, child = name.rpartition(".")
    if not parent:
        return importlib.util.find_spec(name)
    folders = getattr(_spec(parent), "submodule_search_locations", None)
    return importlib.machinery.PathFinder.find_spec(child, list(folders)) if folders else None


def _state_of_file(name: str, path: Path) -> tuple[str, tuple[str, ...]]:
    status = path.stat()
    content, imports = _read_source(name, path, status.st_mtime_ns, status.st_size)
    if status.st_mtime > IMPORTED_AT:
        # Edited under a running Python: what was imported may not be what the file now says.
        content += f"{THIS_PROCESS}{id(getattr(sys.modules.get(name), '__spec__', None))}"
    return content, imports


@functools.cache
def _read_source(name: str, path: Path, *stamp: int) -> tuple[str, tuple[str, ...]]:
    source = path.read_bytes()
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    imports = _imports(ast.parse(source), package) if path.suffix == ".py" else ()
    return hashlib.sha256(source).hexdigest(), tuple(imports)


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                inner = f"{module}.{alias.name}"
                yield inner if _source_file(inner) else module


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, without the expressions, which are most of a file and hold no import."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)


@functools.cache
def _library_version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        # `packages_distributions` gives the same, in ten times the time.
        entry = re.compile(rf"^{re.escape(package)}[/.]", re.MULTILINE)
        installed = importlib.metadata.distributions()
        owners = [x for x in installed if entry.search(x.read_text("RECORD") or "")]
        return " ".join(sorted({owner.version for owner in owners}))
