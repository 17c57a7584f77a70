"""From `hydra/launcher=NAME hydra.launcher.KEY=VALUE` to a checked launcher."""

import dataclasses
import importlib.util
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from shiftbench.core import progress
from shiftbench.core.errors import InputError, check_choice, check_count, unknown
from shiftbench.launchers import resources
from shiftbench.settings.compose import keys_of
from shiftbench.settings.loader import loader, parse

MAX_SHARDS = 1000
"""Slurm's default limit on the size of an array."""


EXTRAS = {"joblib": "local", "submitit_local": "slurm", "submitit_slurm": "slurm"}
"""The first two are one launcher here, whose only setting is `n_jobs`."""

SLURM_DEFAULTS = {"name": "shiftbench", "cpus_per_task": 4, "max_num_timeout": 100}
SLURM_FIXED = ("_target_", "submitit_folder", "nodes", "tasks_per_node")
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
        for name, (low, high) in bounds.items():
            if self.settings.get(name) is not None:
                check_count(
                    f"hydra.launcher.{name}", self.settings[name], min_value=low, max_value=high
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
        """Whether the workers have GPUs or a TPU. A wrong answer only launches a stored job."""
        if self.kind == "submitit_slurm":
            return any(self.settings[x] for x in ("gpus_per_node", "gpus_per_task", "gres"))
        return bool(resources.this_machine().gpus) or resources.has_tpu_support()

    def check_usable(self) -> None:
        if self.has_accelerators() and not (
            resources.has_gpu_support() or resources.has_tpu_support()
        ):
            progress.say(
                "JAX will not use a GPU: that needs shiftbench[cuda], or ACCELERATOR=cuda."
            )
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
        if parse(argument).is_sweep_override():
            raise InputError(f"{argument}: a launcher's setting takes one value. Quote a comma.")
    if names and names[-1] != "basic":
        return _composed(names[-1], changes, config_dirs), others
    if changes:
        raise InputError(f"{changes[0]} needs a launcher, such as hydra/launcher=joblib.")
    return None, others


def _composed(name: str, changes: list[str], config_dirs: Sequence[Path]) -> Launcher:
    """Compose a launcher through its plugin's config, and refuse settings that have no effect."""
    files = [file.stem for folder in config_dirs for file in folder.glob("hydra/launcher/*.yaml")]
    check_choice("launcher", name, ["basic", *EXTRAS, *files])
    if name in EXTRAS:
        _check_installed(name)
    with loader(config_dirs) as load:

        def settings_of(name: str, *changes: str) -> Any:
            node = load((f"hydra/launcher={name}", *changes)).hydra.launcher
            return OmegaConf.to_container(node, resolve=False), node

        target = str(settings_of(name)[0].get("_target_")).rpartition(".")[2]
        if (kind := KIND_OF_CLASS.get(target)) is None:
            raise InputError(f"The launcher {name} must extend one of {', '.join(EXTRAS)}.")
        stock, _ = settings_of(kind)
        on_slurm = kind == "submitit_slurm"
        usable = [x for x in stock if (x not in SLURM_FIXED if on_slurm else x == "n_jobs")]
        given = [key.split(".")[2] for key in keys_of(changes) if key.count(".") > 1]
        for key in given:
            if key not in stock:
                raise unknown(f"{kind} setting", key, usable)
        raw, node = settings_of(name, *changes)
        changed = [key for key in raw if raw[key] != stock.get(key)]
        for key in changed:
            if key not in usable:
                raise InputError(f"hydra.launcher.{key} has no effect in shiftbench.")
        defaults: dict[str, Any] = SLURM_DEFAULTS if on_slurm else {"n_jobs": None}
        if "cpus_per_gpu" in changed:  # Slurm takes only one of the two.
            defaults = defaults | {"cpus_per_task": None}
        ours = {key: x for key, x in defaults.items() if key not in (*given, *changed)}
        resolved: Any = OmegaConf.to_container(
            OmegaConf.create({x: node[x] for x in usable}), resolve=True
        )
        return Launcher(kind, resolved | ours)


def _check_installed(name: str) -> None:
    find, plugin = importlib.util.find_spec, f"hydra_{name.partition('_')[0]}_launcher"
    if not (find("hydra_plugins") and find(f"hydra_plugins.{plugin}")):
        raise InputError(
            f"hydra/launcher={name} needs an extra: pip install 'shiftbench[{EXTRAS[name]}]', "
            f"or `make {EXTRAS[name]}` in a checkout."
        )
