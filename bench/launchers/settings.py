"""From `hydra/launcher=NAME hydra.launcher.KEY=VALUE` to a checked launcher."""

import dataclasses
import importlib.util
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from shiftbench.core.errors import InputError, check_choice, check_count, unknown
from shiftbench.launchers import resources
from shiftbench.settings import loader
from shiftbench.settings.compose import keys_of

MAX_SHARDS = 1000
"""Slurm's default limit on the size of an array."""


@dataclasses.dataclass(frozen=True)
class Kind:
    """One of Hydra's launchers. `ignored` are its settings that would have no effect here."""

    plugin: str
    extra: str
    defaults: dict[str, Any] = dataclasses.field(default_factory=dict)
    ignored: tuple[str, ...] = ()


ONE_PROCESS = ("submitit_folder", "nodes", "tasks_per_node")
KINDS = {
    "joblib": Kind(
        "hydra_joblib_launcher",
        "local",
        defaults={"n_jobs": None},
        ignored=(
            *("backend", "prefer", "require", "timeout", "pre_dispatch", "batch_size"),
            *("temp_folder", "max_nbytes", "mmap_mode"),
        ),
    ),
    "submitit_local": Kind(
        "hydra_submitit_launcher",
        "slurm",
        defaults={"timeout_min": 7 * 24 * 60},
        ignored=(*ONE_PROCESS, "cpus_per_task", "gpus_per_node", "mem_gb"),
    ),
    "submitit_slurm": Kind(
        "hydra_submitit_launcher",
        "slurm",
        defaults={"name": "shiftbench", "cpus_per_task": 4, "max_num_timeout": 100},
        ignored=ONE_PROCESS,
    ),
}
KIND_OF_CLASS = {
    "JoblibLauncher": "joblib",
    "LocalLauncher": "submitit_local",
    "SlurmLauncher": "submitit_slurm",
}


@dataclasses.dataclass(frozen=True)
class Launcher:
    kind: str
    settings: dict[str, Any]

    def __post_init__(self) -> None:
        bounds = {
            "n_jobs": (-MAX_SHARDS, MAX_SHARDS),
            "array_parallelism": (1, 10**6),
            "timeout_min": (1, 10**6),
            "signal_delay_s": (1, 65_535),
            "max_num_timeout": (0, 10**6),
        }
        for name, (least, most) in bounds.items():
            if self.settings.get(name) is not None:
                check_count(
                    f"hydra.launcher.{name}", self.settings[name], min_value=least, max_value=most
                )
        if self.settings.get("n_jobs") == 0:
            raise InputError("hydra.launcher.n_jobs cannot be 0; -1 is a process for each core.")
        # Slurm may send the signal a minute early.
        if self.settings.get("signal_delay_s", -1) + 60 >= 60 * self.settings.get("timeout_min", 1):
            raise InputError(
                "hydra.launcher.timeout_min leaves no time to work: it must be more than a minute "
                f"longer than signal_delay_s, which is {self.settings['signal_delay_s']} seconds."
            )

    def has_accelerators(self) -> bool:
        """Whether the workers will. A wrong answer only launches a job that is already stored."""
        if self.kind == "submitit_slurm":
            return any(self.settings[x] for x in ("gpus_per_node", "gpus_per_task", "gres"))
        return bool(resources.this_machine().gpus) or resources.has_tpu_support()

    def check_usable(self) -> None:
        if self.kind == "submitit_slurm" and not all(map(shutil.which, ("sbatch", "squeue"))):
            raise InputError(
                "Slurm's sbatch and squeue are not on the PATH. Run this on a cluster's login "
                "node, or use hydra/launcher=joblib on this machine."
            )


def separate(
    arguments: Sequence[str], config_dirs: Sequence[Path] = ()
) -> tuple[Launcher | None, list[str]]:
    """The launcher that the arguments choose, if any, and the arguments that are about the jobs."""
    own = [x for x in arguments if re.match(r"\+*hydra[/.]launcher[.=]", x)]
    others = [x for x in arguments if x not in own]
    names = [x.partition("=")[2] for x in own if "/" in x.partition("=")[0]]
    changes = [x for x in own if "/" not in x.partition("=")[0]]
    for argument in own:
        if loader.parse(argument).is_sweep_override():
            raise InputError(f"{argument}: a launcher's setting takes one value. Quote a comma.")
    if names and names[-1] != "basic":
        return _composed(names[-1], changes, config_dirs), others
    if changes:
        raise InputError(f"{changes[0]} needs a launcher, such as hydra/launcher=joblib.")
    return None, others


def _composed(name: str, changes: list[str], config_dirs: Sequence[Path]) -> Launcher:
    files = [file.stem for folder in config_dirs for file in folder.glob("hydra/launcher/*.yaml")]
    check_choice("launcher", name, ["basic", *KINDS, *files])
    if name in KINDS:
        _check_installed(name)
    with loader.loader(config_dirs) as load:

        def settings_of(name: str, *changes: str) -> Any:
            node = load((f"hydra/launcher={name}", *changes)).hydra.launcher
            return OmegaConf.to_container(node, resolve=False), node

        target = str(settings_of(name)[0].get("_target_")).rpartition(".")[2]
        if (kind := KIND_OF_CLASS.get(target)) is None:
            raise InputError(f"The launcher {name} must extend one of {', '.join(KINDS)}.")
        stock, _ = settings_of(kind)
        given = [key.split(".")[2] for key in keys_of(changes) if key.count(".") > 1]
        usable = [x for x in stock if x not in ("_target_", *KINDS[kind].ignored)]
        for key in given:
            if key not in stock:
                raise unknown(f"{kind} setting", key, usable)
        raw, node = settings_of(name, *changes)
        changed = [key for key in raw if raw[key] != stock.get(key)]
        for key in changed:
            if key not in usable:
                raise InputError(f"hydra.launcher.{key} has no effect in shiftbench.")
        ours = {key: x for key, x in KINDS[kind].defaults.items() if key not in (*given, *changed)}
        resolved: Any = OmegaConf.to_container(
            OmegaConf.create({x: node[x] for x in usable}), resolve=True
        )
        return Launcher(kind, resolved | ours)


def _check_installed(name: str) -> None:
    find, kind = importlib.util.find_spec, KINDS[name]
    if not (find("hydra_plugins") and find(f"hydra_plugins.{kind.plugin}")):
        raise InputError(
            f"hydra/launcher={name} needs an extra: pip install 'shiftbench[{kind.extra}]', "
            f"or `make {kind.extra}` in a checkout."
        )
