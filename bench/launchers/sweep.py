"""Check a sweep, send its jobs to other processes, and gather what they did."""

import contextlib
import dataclasses
import signal
import tempfile
import time
from collections.abc import Generator, Sequence
from pathlib import Path

import jax

from shiftbench.core import atomic, progress
from shiftbench.core.errors import InputError
from shiftbench.launchers import local, resources
from shiftbench.launchers.partition import divide
from shiftbench.launchers.settings import MAX_SHARDS, Launcher
from shiftbench.launchers.shard import Shard
from shiftbench.runner.experiment import experiments_of
from shiftbench.runner.plan import Job, plan
from shiftbench.runner.record import record, unpredicted
from shiftbench.runner.sweep import Outcome, announced, check_networks, run_experiments
from shiftbench.settings.compose import Config
from shiftbench.settings.options import importable
from shiftbench.store import failures
from shiftbench.store.paths import Paths

SHARDS_PER_WORKER = 4
"""Enough to even out the load. Each further one would pay for a start and a compilation."""


def launch(launcher: Launcher, configs: Sequence[Config]) -> Outcome:
    """Run the jobs that are not yet stored in shards. This process uses no accelerator."""
    launcher.check_usable()
    accelerated = launcher.has_accelerators()
    jax.config.update("jax_platforms", "cpu")
    experiments = experiments_of(configs, accelerated=accelerated)
    config_of = dict(zip(map(id, experiments), configs, strict=True))
    planned = plan(experiments, tolerant=True)
    is_done = {job: not job.has_custom_predictor and _is_stored(job) for job in planned}
    jobs = [job for job in planned if not is_done[job]]
    check_networks(jobs)
    outcomes = [Outcome.of([job for job in planned if is_done[job]], {})]
    if jobs:
        workers, max_shards = _bounds(launcher)
        groups = [(job.data, job.paths, job.run.labels.seed) for job in jobs]
        needs = [[(job.paths, key) for key in (*job.networks, job.predictor_key)] for job in jobs]
        with announced(planned, set(jobs)):
            folder, launched = _new_folder(jobs[0].paths), {}
            for number, positions in enumerate(divide(needs, groups, workers, max_shards)):
                shard, own = Shard(folder / f"{number}.yaml"), [jobs[x] for x in positions]
                shard.write([config_of[id(job.experiment)] for job in own])
                launched[shard] = own
            progress.say(
                f"Launching {len(jobs)} job(s) in {len(launched)} shard(s). Logs: {folder}"
            )
            outcomes += _gather(launcher, launched, workers)
    rows = [row for each in outcomes for row in each.rows]
    return Outcome(rows, [line for each in outcomes for line in each.failures])


def run_shard(file: Path) -> Outcome:
    """Run a shard's jobs in this process, and write its answer."""
    if hasattr(signal, "SIGUSR2"):
        # Slurm's warning of a time-out is for submitit, which then ends this process in good order.
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    configs = Shard(file).read()
    with importable(configs[0].config_dirs):
        outcome = run_experiments(experiments_of(configs))
    atomic.write_json(Shard(file).answer, dataclasses.asdict(outcome))
    return outcome


def _gather(launcher: Launcher, launched: dict[Shard, list[Job]], workers: int) -> list[Outcome]:
    """Read each shard's outcome as it ends, so that a failing disk stops the others."""
    outcomes = {}
    with (
        progress.bar("Shards", len(launched)) as advance,
        contextlib.closing(_run(launcher, list(launched), workers)) as ended,
    ):
        for shard in ended:
            outcomes[shard] = _outcome(shard, launched[shard])
            advance(f"shard {shard.file.stem} has ended")
    return [outcomes[shard] for shard in launched]


def _is_stored(job: Job) -> bool:
    """Whether the results folder has the job's rows. Any trouble is left for a worker to report."""
    with contextlib.suppress(Exception):
        _, *tested = job.sets
        if job.folder.rows().keys() >= set(tested) and not unpredicted(job):
            record(job)
            return True
    return False


def _bounds(launcher: Launcher) -> tuple[int, int]:
    """How many shards can run at once, and how many there may be."""
    if launcher.kind == "submitit_slurm":
        return launcher.settings["array_parallelism"], MAX_SHARDS
    workers = resources.this_machine().workers(launcher.settings["n_jobs"])
    return workers, workers * SHARDS_PER_WORKER if workers > 1 else 1


def _run(launcher: Launcher, shards: list[Shard], workers: int) -> Generator[Shard, None, None]:
    if launcher.kind == "submitit_slurm":
        from shiftbench.launchers import cluster

        yield from cluster.run(shards, launcher.settings)
    else:
        yield from local.run(shards, resources.this_machine().split(min(workers, len(shards))))


def _new_folder(paths: Paths) -> Path:
    """Make a folder for this launch that only this user can enter."""
    with atomic.into(parent := paths.launches.resolve()):
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))


def _outcome(shard: Shard, jobs: Sequence[Job]) -> Outcome:
    """The shard's answer or, if it died, what it stored before."""
    if shard.answer.exists():
        outcome = atomic.read_json(shard.answer, Outcome)
    else:
        cause = f"did not finish. {shard.last_words()}"
        lost = [job for job in jobs if not _is_stored(job)]
        for job in lost:
            failures.keep(job.paths, job.run.labels, InputError(f"{cause} Log: {shard.log}"), [])
        names = "; ".join(job.name for job in lost)
        stored = Outcome.of([job for job in jobs if job not in lost], {})
        outcome = Outcome(stored.rows, [f"{names}: {cause}"] if lost else [])
    return Outcome(outcome.rows, [f"{line} Log: {shard.log}" for line in outcome.failures])
