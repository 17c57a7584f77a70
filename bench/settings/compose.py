"""From `KEY=VALUE` arguments to resolved settings, one set for each job."""

import dataclasses
import itertools
import math
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override

from shiftbench.core.errors import InputError, check_choice, unknown
from shiftbench.datasets.sources import tfds
from shiftbench.settings.loader import Loader, loader, parse
from shiftbench.settings.options import GROUPS, SEVERAL, check_config_dir, is_preset, options_of
from shiftbench.store.keys import flatten

NAMED_GROUPS = ("dataset", "network", "method", "calibrator")
RUN_SETTINGS = (*NAMED_GROUPS, "train", "hold_out")
"""The parts of a config that decide a run's numbers, apart from the seed."""

NAMING_THE_DATA = ("dataset.name", "dataset.path", "dataset.builder", "dataset.target")
"""The data set's name stands for these in tables, so they are left out of the variant."""

MAX_JOBS = 10_000

Options = dict[str, dict[str, str]]
Composition = tuple[dict[str, Any], dict[str, str], dict[str, Any]]
"""The `values`, `chose` and `changed` of a `Config`."""


AUTO = {"network": ("network", "train", "suggested"), "shift": ("shift",)}
"""The groups that a data set with `suit_data` chooses, and the sections that they set."""


@dataclasses.dataclass(frozen=True)
class Config:
    """One job's resolved `values`, the options that it `chose`, and what it `changed` in them.

    It was composed from `arguments` and `config_dirs`. Until `auto.settle` has seen the data, the
    sections that the data decides are "auto". An `optional` job comes of `method=all`,
    `calibrator=all` or a study, and is skipped if it does not suit the data.
    """

    values: dict[str, Any]
    chose: dict[str, str]
    changed: dict[str, Any]
    arguments: Sequence[str]
    config_dirs: Sequence[Path]
    optional: bool = False

    @property
    def command(self) -> str:
        """The command that runs the job, given a seed and a results folder."""
        flags = [f"--config-dir={folder}" for folder in self.config_dirs]
        kept = [x for x in self.arguments if parse(x).key_or_group not in ("seed", "results_dir")]
        return shlex.join(["shiftbench", "run", "-m", *flags, *kept])


def compose(
    arguments: Sequence[str], *, multirun: bool, config_dirs: Sequence[Path] = ()
) -> list[Config]:
    """A config for each combination of the swept values. No data is read, and no code imported."""
    for folder in config_dirs:
        check_config_dir(folder)
    options = {group: options_of(group, config_dirs) for group in GROUPS}
    shorthands = {
        "method=all": f"method={','.join(options['method'])}",
        "calibrator=all": f"calibrator={','.join(options['calibrator'])}",
        "metric=all": f"metric=[{','.join(options['metric'])}]",
    }
    optional = "method=all" in arguments or "calibrator=all" in arguments
    with loader(config_dirs) as load:
        overrides = [parse(shorthands.get(argument, argument)) for argument in arguments]
        choices = [_choices(override, multirun=multirun) for override in overrides]
        if not 0 < math.prod(map(len, choices)) <= MAX_JOBS:
            raise InputError(f"A sweep must have from 1 to {MAX_JOBS:,} jobs.")
        return [
            Config(*_without_data(job, options, load), job, config_dirs, optional)
            for job in dict.fromkeys(itertools.product(*choices))
        ]


def keys_of(arguments: Sequence[str]) -> list[str]:
    return [parse(argument).key_or_group for argument in arguments]


def refuse(arguments: Sequence[str], sections: Sequence[str], reason: str) -> None:
    """Settings that would have no effect are an error."""
    for argument, key in zip(arguments, keys_of(arguments), strict=True):
        if key.split(".")[0] in sections:
            raise InputError(f"{argument} has no effect: {reason}.")


def _choices(override: Override, *, multirun: bool) -> list[str]:
    if override.key_or_group.split(".")[0].split("/")[0] == "hydra":
        raise InputError(
            f"{override.input_line}: of Hydra's own settings only the launcher's can be changed, "
            "and only as arguments of `shiftbench run`."
        )
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not (multirun and override.is_discrete_sweep()):
        raise InputError(
            f"{override.input_line} is a sweep. Add -m to run each of a list of values, or write "
            "[a,b] for a setting that takes several."
        )
    values = itertools.islice(override.sweep_string_iterator(), MAX_JOBS + 1)
    return [f"{override.get_key_element()}={value}" for value in values]


def _without_data(job: Sequence[str], options: Options, load: Loader) -> Composition:
    """Compose a job as far as that can be done before its data is known."""
    about_data = [x for x in job if re.match(r"\+*(dataset[.=]|suit_data=|seed=)", x)]
    keys = keys_of(job)
    if "dataset" not in keys or not compose_job(about_data, options, load)[0]["suit_data"]:
        return compose_job(job, options, load)
    sections = [x for group in AUTO if group not in keys for x in AUTO[group]]
    known = [x for x, key in zip(job, keys, strict=True) if key.split(".")[0] not in sections]
    values, chose, changed = compose_job(known, options, load, unresolved=["method"])
    return values | dict.fromkeys(sections, "auto"), chose, changed


def _with_tfds(argument: str, configured: dict[str, str]) -> tuple[str, ...]:
    """`dataset=NAME` for a name without a config stands for that data set of TFDS."""
    name = parse(argument).value() if argument.startswith("dataset=") else None
    if not isinstance(name, str) or name in configured:
        return (argument,)
    tfds.check_name("dataset", name, beside=configured)
    return "dataset=tfds", f"dataset.builder='{name}'"


def compose_job(
    job: Sequence[str], options: Options, load: Loader, unresolved: Sequence[str] = ()
) -> Composition:
    """Check a job's keys and compose it. The sections `unresolved` keep their interpolations."""
    job = [x for argument in job for x in _with_tfds(argument, options["dataset"])]
    job = tuple(re.sub(r"^\+?(method(\.base)+)=(?=\w)", r"+method@\1=", x) for x in job)
    overrides = [parse(argument) for argument in job]
    groups = [override for override in overrides if override.key_or_group in options]
    for override in groups:
        chosen = override.value()
        for name in chosen if isinstance(chosen, list) else [chosen]:
            check_choice(override.key_or_group, name, options[override.key_or_group])
        if isinstance(chosen, list) and override.key_or_group in NAMED_GROUPS:
            raise InputError(f"{override.input_line}: to run several, write a,b and add -m.")

    for override in groups:
        if override.package and is_preset(override.key_or_group, str(override.value())):
            raise InputError(
                f"{override.value()} cannot be a base: it only changes one setting, "
                "and that setting goes with any method. `shiftbench list method` names it."
            )
    plain = load(tuple(str(override.input_line) for override in groups))
    defaults = flatten(plain.written)
    chose = {group: plain.hydra.runtime.choices[group] for group in NAMED_GROUPS}
    for override in overrides:
        if override not in groups:
            _check_key(override, defaults, chose)
    composed = load(tuple(job))
    changed = {x.package: x.value() for x in groups if x.package} | {
        name: value
        for name, value in flatten(composed.written).items()
        if name.split(".")[0] in RUN_SETTINGS
        and name not in NAMING_THE_DATA
        and (name, value) not in defaults.items()
    }
    return composed.resolved() | {x: composed.written[x] for x in unresolved}, chose, changed


def _check_key(override: Override, defaults: dict[str, Any], chose: dict[str, str]) -> None:
    """Hydra would suggest a `+`, which for most keys adds a setting that nothing reads."""
    key = override.key_or_group
    section, _, setting = key.partition(".")
    known = [name for name in defaults if "_target_" not in name]
    inner = [name for name in known if name.startswith(f"{key}.")]
    siblings = [name for name in known if setting and name.startswith(f"{section}.")]
    if override.is_delete():
        raise InputError(f"{override.input_line}: settings can be changed but not deleted.")
    if inner and not isinstance(override.value(), dict):
        raise InputError(f"{key} is a group of settings. Choose from: {', '.join(inner)}.")
    adds = override.is_add() or override.is_force_add()
    if inner or key in defaults or (adds and section in (*RUN_SETTINGS, *SEVERAL)):
        return
    if section in chose and not siblings:
        raise InputError(f"Unknown key '{key}': {section}={chose[section]} has no settings.")
    kind = f"{chose[section]} key" if section in chose else "key"
    raise unknown(kind, key, siblings or {name.split(".")[0] for name in defaults})
