"""A function's code as a hash of its syntax tree, and the libraries that count by their version.

The hash leaves out comments, docstrings, annotations, formatting and logging, and is the same
under every Python. Names that the function reads are listed apart, for `walk` to look up.
"""

import ast
import contextlib
import dataclasses
import functools
import hashlib
import importlib.metadata
import importlib.util
import linecache
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from shiftbench import IMPORTED_AT

LIBRARIES = ("flax", "jax", "jaxlib", "numpy", "optax", "scipy")
"""Their versions are in every key."""

LOGGING = {"print", "debug", "info", "warn", "warning"}
NEVER_RUN = ("annotation", "returns", "type_comment", "type_params", "kind", "ctx")


@dataclasses.dataclass
class Syntax:
    """The tree's `tokens`, and the dotted `names`, string literals and `imports` in it.

    `imports` maps each name that the function itself imports to what it stands for. `written` are
    the names that it changes in place, such as those of counters and caches.
    """

    tokens: list[str] = dataclasses.field(default_factory=list)
    names: list[list[str]] = dataclasses.field(default_factory=list)
    literals: list[str] = dataclasses.field(default_factory=list)
    imports: dict[str, str] = dataclasses.field(default_factory=dict)
    written: set[str] = dataclasses.field(default_factory=set)

    def add(self, node: Any) -> None:
        match node:
            case ast.Global(names):
                self.written.update(names)
            case ast.Subscript(ast.Name(name), _, ast.Store()):
                self.written.add(name)
            case ast.Call(ast.Attribute(ast.Name(name), "append" | "setdefault" | "update")):
                self.written.add(name)
        match node:
            case ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case ast.Expr(ast.Call(function)) if LOGGING.intersection(_dotted(function)[-1:]):
                pass
            case ast.AnnAssign(target, value=ast.expr() as value):
                self.add(ast.Assign([target], value))
            case ast.Name() | ast.Attribute() if dotted := _dotted(node):
                self.tokens.append("name")
                self.names.append(dotted)
            case ast.Import(aliases):
                for alias in aliases:
                    package = alias.name.partition(".")[0]
                    self.imports[alias.asname or package] = alias.name if alias.asname else package
            case ast.ImportFrom(module, aliases, level):
                source = "." * level + (f"{module}." if module else "")
                self.imports |= {x.asname or x.name: source + x.name for x in aliases}
            case ast.Constant(value):
                self.tokens.append(repr(value))
                if isinstance(value, str):
                    self.literals.append(value)
            case ast.AST():
                self.tokens.append(type(node).__name__)
                for field, child in ast.iter_fields(node):
                    if child and field not in NEVER_RUN:
                        self.tokens.append(field)
                        self.add(child)
                self.tokens.append("end")
            case list():
                for child in node:
                    self.add(child)
            case _:
                self.tokens.append(repr(node))

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(" ".join(self.tokens).encode()).hexdigest()


def syntax_of(code: CodeType, *, built_in: bool) -> Syntax:
    """The syntax of the code that is loaded: its bytecode, where no source file agrees with it."""
    return _syntax_of(code, id(code), built_in)


@functools.cache
def _syntax_of(code: CodeType, identity: int, built_in: bool) -> Syntax:
    syntax, file = Syntax(), Path(code.co_filename)
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename))
    with contextlib.suppress(SyntaxError, ValueError, OSError):
        (node,) = _functions(source).get((code.co_firstlineno, code.co_name), [])
        if (built_in and file.stat().st_mtime < IMPORTED_AT) or code in _compiled(source):
            syntax.add(node)
            return syntax
    for part in _nested(code):
        constants = [x for x in part.co_consts if not isinstance(x, CodeType)]
        texts = [sorted(map(repr, x)) if isinstance(x, frozenset) else x for x in constants]
        syntax.tokens.append(repr((part.co_code, part.co_varnames, part.co_names, texts)))
        syntax.names += [[name] for name in part.co_names]
        syntax.literals += [x for x in constants if isinstance(x, str)]
    return syntax


@functools.cache
def _functions(source: str) -> dict[tuple[int, str], list[ast.AST]]:
    """The functions in `source`, by the first line and the name that their code objects have."""
    found: dict[tuple[int, str], list[ast.AST]] = {}
    pending: list[ast.AST] = [ast.parse(source)]
    for node in pending:
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            found.setdefault((first, node.name), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault((node.lineno, "<lambda>"), []).append(node)
        pending += ast.iter_child_nodes(node)
    return found


@functools.cache
def _compiled(source: str) -> list[CodeType]:
    return list(_nested(compile(source, "", "exec", dont_inherit=True)))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _dotted(node: ast.expr) -> list[str]:
    """`a.b.c` as its parts; empty for an attribute of any other expression."""
    if isinstance(node, ast.Attribute) and (parts := _dotted(node.value)):
        return [*parts, node.attr]
    return [node.id] if isinstance(node, ast.Name) else []


@functools.cache
def versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in LIBRARIES}


@functools.cache
def library_version(package: str) -> str | None:
    """The version of an installed package; None for shiftbench and for the user's own files."""
    if package in sys.stdlib_module_names or package in LIBRARIES:
        return ""
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # A script or a notebook.
        return None
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    if package == "shiftbench" or not any("-packages" in place for place in places):
        return None
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        owners = importlib.metadata.packages_distributions().get(package, [])
        return " ".join(sorted(map(importlib.metadata.version, owners))) or None
