"""Studies: several sweeps under one name, with a note of where they depart from the paper."""

import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path

import yaml

from shiftbench import atomic, catalog
from shiftbench.building import call
from shiftbench.datasets.errors import check_choice


@dataclasses.dataclass(frozen=True)
class Study:
    """Each of `jobs` is the arguments of one sweep, which follow those in `common`."""

    jobs: tuple[tuple[str, ...], ...]
    common: tuple[str, ...] = ()
    departures: tuple[str, ...] = ()

    def sweeps(self, settings: Sequence[str]) -> list[list[str]]:
        """The user's `settings` take the place of the study's; their own methods, of its jobs."""
        given = {_key(setting) for setting in settings}

        def kept(setting: str) -> bool:
            return not {_key(setting), _key(setting).partition(".")[0]} & given

        jobs = ((),) if "method" in given else self.jobs
        return [[*filter(kept, (*self.common, *job)), *settings] for job in jobs]


@dataclasses.dataclass(frozen=True)
class Record:
    """What a results folder remembers of a study that was run into it."""

    name: str
    command: str
    departures: list[str]


def load(name: str, config_dirs: Sequence[Path] = ()) -> Study:
    check_choice("study", name, catalog.options("study", config_dirs))
    files = (root / "study" / f"{name}.yaml" for root in (*config_dirs, catalog.BUILT_IN))
    return call(Study, yaml.safe_load(next(filter(Path.exists, files)).read_bytes()), "study")


def record(results_dir: Path, name: str, study: Study, settings: Sequence[str]) -> None:
    command = shlex.join(["shiftbench", "run", "--study", name, *settings])
    stored = Record(name, command, list(study.departures))
    atomic.write_json(results_dir / "studies" / f"{name}.json", vars(stored))


def recorded(results_dir: Path) -> list[Record]:
    return [atomic.read_json(file, Record) for file in sorted(results_dir.glob("studies/*.json"))]


def _key(setting: str) -> str:
    return setting.lstrip("+").partition("=")[0]
