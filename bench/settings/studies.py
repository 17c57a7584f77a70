"""Studies: several sweeps under one name, with a note of where they depart from the paper."""

import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path

import yaml

from shiftbench.core import atomic
from shiftbench.core.errors import check_choice
from shiftbench.settings.instantiate import call
from shiftbench.settings.options import BUILT_IN, options_of


@dataclasses.dataclass(frozen=True)
class Study:
    """Each of `jobs` is the arguments of one sweep, which follow those in `common`."""

    jobs: tuple[tuple[str, ...], ...]
    common: tuple[str, ...] = ()
    departures: tuple[str, ...] = ()

    def sweeps(self, settings: Sequence[str], config_dirs: Sequence[Path] = ()) -> list[list[str]]:
        """The arguments of each sweep. `settings` override the study's, and pick its methods."""
        jobs = [(*self.common, *job) for job in self.jobs]
        if asked := _methods(settings, config_dirs):
            jobs = self._narrowed(jobs, asked, config_dirs)
        own = _without(settings, "method")
        given = {_key(setting) for setting in own}

        def kept(setting: str) -> bool:
            return not {_key(setting), _key(setting).partition(".")[0]} & given

        return [list(x) for x in dict.fromkeys((*filter(kept, job), *own) for job in jobs)]

    def _narrowed(
        self, jobs: Sequence[tuple[str, ...]], asked: Sequence[str], config_dirs: Sequence[Path]
    ) -> list[tuple[str, ...]]:
        """Each method is run by the jobs that name it, or else with the common settings alone."""
        picked = [(job, [x for x in asked if x in _methods(job, config_dirs)]) for job in jobs]
        named = {method for _, methods in picked for method in methods}
        general = tuple(x for x in self.common if not _key(x).startswith("method."))
        picked.append((general, [x for x in asked if x not in named]))
        return [
            (*_without(job, "method"), f"method={','.join(methods)}")
            for job, methods in picked
            if methods
        ]


@dataclasses.dataclass(frozen=True)
class Record:
    """What a results folder remembers of a study; `command` has a line for each way it was run."""

    name: str
    command: str
    departures: list[str]


def load(name: str, config_dirs: Sequence[Path] = ()) -> Study:
    check_choice("study", name, options_of("study", config_dirs))
    files = (root / "study" / f"{name}.yaml" for root in (*config_dirs, BUILT_IN))
    return call(Study, yaml.safe_load(next(filter(Path.exists, files)).read_bytes()), "study")


def record(results_dir: Path, name: str, study: Study, settings: Sequence[str]) -> None:
    command = shlex.join(["shiftbench", "run", "--study", name, *settings])
    earlier = [
        line for x in recorded(results_dir) if x.name == name for line in x.command.split("\n")
    ]
    stored = Record(name, "\n".join(dict.fromkeys([*earlier, command])), list(study.departures))
    atomic.write_json(results_dir / "studies" / f"{name}.json", vars(stored))


def recorded(results_dir: Path) -> list[Record]:
    return [atomic.read_json(file, Record) for file in sorted(results_dir.glob("studies/*.json"))]


def _methods(settings: Sequence[str], config_dirs: Sequence[Path]) -> list[str]:
    """The methods that the last `method=` names."""
    lists = [x.partition("=")[2] for x in settings if _key(x) == "method"]
    if not lists:
        return []
    if lists[-1] == "all":
        return list(options_of("method", config_dirs))
    return [name.strip() for name in lists[-1].split(",")]


def _without(settings: Sequence[str], key: str) -> list[str]:
    return [setting for setting in settings if _key(setting) != key]


def _key(setting: str) -> str:
    return setting.lstrip("+").partition("=")[0]
