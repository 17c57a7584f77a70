"""The options of each config group. A file's first comment says what it is."""

import contextlib
import functools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from shiftbench import configs
from shiftbench.core.errors import InputError, check_choice
from shiftbench.core.problems import Problem, suits
from shiftbench.settings.instantiate import build

GROUPS = ("method", "dataset", "network", "calibrator", "shift", "metric")
SEVERAL = ("shift", "metric")
"""The groups of which a run takes several options. Each of their files nests under its own name."""

BUILT_IN = Path(configs.__file__).parent


def options_of(group: str, config_dirs: Sequence[Path] = ()) -> dict[str, str]:
    """Each option's name and description, a user's own included."""
    files = [file for root in (*config_dirs, BUILT_IN) for file in (root / group).glob("*.yaml")]
    return {file.stem: _description(file) for file in sorted(files, key=lambda file: file.stem)}


@functools.cache
def built_in(group: str, name: str) -> Any:
    """A calibrator's or a metric's object with its default settings, without Hydra."""
    check_choice(group, name, options_of(group))
    values = yaml.safe_load((BUILT_IN / group / f"{name}.yaml").read_bytes())
    return build(values.get(name, values) if group in SEVERAL else values, group)


def suiting(group: str, problem: Problem) -> list[str]:
    """The built-in calibrators or metrics that `all` stands for."""
    return [name for name in options_of(group) if suits(built_in(group, name), problem)]


def is_preset(group: str, name: str) -> bool:
    """Whether a built-in option also changes settings outside its group."""
    file = BUILT_IN / group / f"{name}.yaml"
    return file.exists() and file.read_bytes().startswith(b"# @package _global_")


def check_config_dir(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"The config folder {folder} does not exist.")
    for group in GROUPS:
        for file in (folder / group).glob("*.yaml"):
            if (BUILT_IN / group / file.name).exists():
                raise InputError(f"{file} has the name of a built-in {group}. Rename it.")


@contextlib.contextmanager
def importable(config_dirs: Sequence[Path]) -> Iterator[None]:
    """Within the block, a `_target_` may name modules in these folders or the current one."""
    folders = [str(x.resolve()) for x in (*config_dirs, Path())] if config_dirs else []
    added = [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
    sys.path += added
    try:
        yield
    finally:
        sys.path[:] = [folder for folder in sys.path if folder not in added]


def _description(file: Path) -> str:
    lines = file.read_text(encoding="utf-8-sig").splitlines()
    comments = (line[1:].strip() for line in lines if line.startswith("#"))
    return next((comment for comment in comments if not comment.startswith("@package")), "")
