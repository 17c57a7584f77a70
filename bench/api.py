"""`shiftbench.run`, which the command line shares."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import platformdirs

from shiftbench import config, results
from shiftbench.comparing.grid import contender_name
from shiftbench.datasets.errors import InputError


@dataclasses.dataclass(frozen=True)
class Finished:
    """The rows that were asked for, the files that hold them, and a line for each failed job."""

    rows: pd.DataFrame
    files: list[Path]
    failures: list[str]


def run(*overrides: str, config_dir: str | Path | None = None) -> pd.DataFrame:
    """Run as `shiftbench run -m` does, and return the rows that were asked for.

    >>> run("method=deterministic,ensemble", "seed=0,1,2", "severities=[1,3]")  # doctest: +SKIP
    """
    arguments = [override for override in overrides if override not in ("-m", "--multirun")]
    folders = [] if config_dir is None else [Path(config_dir)]
    finished = run_configs(config.compose(arguments, multirun=True, config_dirs=folders))
    if finished.failures:
        raise InputError("\n".join(finished.failures))
    return finished.rows


def run_configs(configs: Sequence[config.Config]) -> Finished:
    set_up_jax()
    from shiftbench.experiment import from_config
    from shiftbench.runner import run_experiments

    outcome = run_experiments([from_config(each) for each in configs])
    folders = list(dict.fromkeys(job.experiment.results_dir for job in outcome.finished))
    asked = {(job.run.id, key) for job in outcome.finished for key in job.sets}
    tables = [results.write_results(folder) for folder in folders]
    own = [table[table.set_index(["run", "test_set"]).index.isin(asked)] for table in tables]
    return Finished(
        rows=pd.concat(own or [pd.DataFrame()], ignore_index=True),
        files=[folder / "results.csv" for folder in folders],
        failures=[
            f"{contender_name(job.run.labels)}, seed {job.run.labels.seed}: {error}"
            for job, error in outcome.failed.items()
        ],
    )


def set_up_jax() -> None:
    """Keep compiled programs between runs, and take GPU memory only as it is needed."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("shiftbench"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
