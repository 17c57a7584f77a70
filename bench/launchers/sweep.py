"""Check a sweep, send its jobs to other processes, and gather what they did."""

import contextlib
import dataclasses
import signal
import tempfile
import time
from collections.abc import Generator, Sequence
from pathlib import Path

import jax

from shiftbench.api.experiments import Report, job_name, rows_of, run_configs, set_up_jax
from shiftbench.core import atomic, progress
from shiftbench.core.errors import InputError
from shiftbench.launchers import resources
from shiftbench.launchers.partition import divide
from shiftbench.launchers.settings import MAX_SHARDS, Launcher
from shiftbench.launchers.shard import Shard
from shiftbench.runner.experiment import from_config
from shiftbench.runner.plan import Job, plan
from shiftbench.runner.record import record, unpredicted
from shiftbench.runner.sweep import announced, check_networks
from shiftbench.settings.compose import Config, admit
from shiftbench.store import failures
from shiftbench.store.paths import Paths

SHARDS_PER_WORKER = 4
"""Enough to even out the load. Each further one would pay for a start and a compilation."""


def launch(launcher: Launcher, configs: Sequence[Config], config_dirs: Sequence[Path]) -> Report:
    """Uses no accelerator, so that a login node or the workers keep theirs."""
    launcher.check_usable()
    set_up_jax()
    accelerated = launcher.has_accelerators()
    jax.config.update("jax_platforms", "cpu")
    experiments = [from_config(each, accelerated=accelerated) for each in configs]
    config_of = dict(zip(map(id, experiments), configs, strict=True))
    planned = plan(experiments, tolerant=True)
    jobs = [job for job in planned if job.has_custom_predictor or not _answered(job)]
    check_networks(jobs)
    reports = []
    if jobs:
        workers, most = _bounds(launcher)
        groups = [(job.data, job.paths, job.run.labels.seed) for job in jobs]
        needs = [[(job.paths, key) for key in (*job.networks, job.predictor_key)] for job in jobs]
        with announced(planned, set(jobs)):
            folder, launched = _new_folder(jobs[0].paths), {}
            for number, positions in enumerate(divide(needs, groups, least=workers, most=most)):
                shard, own = Shard(folder / f"{number}.yaml"), [jobs[x] for x in positions]
                shard.write([config_of[id(job.experiment)] for job in own], config_dirs)
                launched[shard] = own
            progress.say(
                f"Launching {len(jobs)} job(s) in {len(launched)} shard(s). Logs: {folder}"
            )
            reports = _gather(launcher, launched, workers)
    return Report(
        rows=[*_rows_without(planned, jobs), *(row for report in reports for row in report.rows)],
        failures=[line for report in reports for line in report.failures],
    )


def _gather(launcher: Launcher, launched: dict[Shard, list[Job]], workers: int) -> list[Report]:
    """Each shard is looked at as it ends, so that a failing disk stops the others."""
    reports = {}
    with (
        progress.bar("Shards", len(launched)) as advance,
        contextlib.closing(_run(launcher, list(launched), workers)) as ended,
    ):
        for shard in ended:
            reports[shard] = _report(shard, launched[shard])
            advance(f"shard {shard.file.stem} has ended")
    return [reports[shard] for shard in launched]


def _answered(job: Job) -> bool:
    """Whether the results folder has the job's rows. Any trouble is left for a worker to report."""
    with contextlib.suppress(Exception):
        _, *tested = job.sets
        if job.folder.rows().keys() >= set(tested) and not unpredicted(job):
            record(job)
            return True
    return False


def carry_out(file: Path) -> Report:
    """The worker's side."""
    if hasattr(signal, "SIGUSR2"):
        # Slurm's warning of a time-out is for submitit, which then ends this process in good order.
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    shard = Shard(file)
    configs, config_dirs = shard.read()
    for folder in config_dirs:
        admit(folder)
    report = run_configs(configs)
    atomic.write_json(shard.answer, dataclasses.asdict(report))
    return report


def _bounds(launcher: Launcher) -> tuple[int, int]:
    """How many shards can run at once, and how many there may be."""
    if launcher.kind == "submitit_slurm":
        return launcher.settings["array_parallelism"], MAX_SHARDS
    workers = resources.this_machine().workers(launcher.settings.get("n_jobs"))
    # submitit's local executor starts every shard at once.
    queues = launcher.kind == "joblib" and workers > 1
    return workers, workers * SHARDS_PER_WORKER if queues else workers


def _run(launcher: Launcher, shards: list[Shard], workers: int) -> Generator[Shard, None, None]:
    here = resources.this_machine().split(min(workers, len(shards)))
    if launcher.kind == "joblib":
        from shiftbench.launchers import local

        yield from local.run(shards, here, verbose=launcher.settings["verbose"])
    else:
        from shiftbench.launchers import cluster

        if launcher.kind == "submitit_local":
            yield from cluster.run(shards, here, cluster.Here(launcher.settings))
        else:
            anywhere = [resources.Slot()] * len(shards)
            yield from cluster.run(shards, anywhere, cluster.Slurm(launcher.settings))


def _new_folder(paths: Paths) -> Path:
    """One that only this user can enter, so that no file in it is another's or an older sweep's."""
    with atomic.into(parent := paths.launches.resolve()):
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))


def _report(shard: Shard, jobs: Sequence[Job]) -> Report:
    if shard.answer.exists():
        report = atomic.read_json(shard.answer, Report)
    else:
        lost = [job for job in jobs if not _answered(job)]
        names = "; ".join(map(job_name, lost))
        cause = f"did not finish. {shard.last_words()}"
        for job in lost:
            failures.keep(job.paths, job.run.labels, InputError(f"{cause} Log: {shard.log}"), [])
        report = Report(_rows_without(jobs, lost), [f"{names}: {cause}"] if lost else [])
    return dataclasses.replace(report, failures=[f"{x} Log: {shard.log}" for x in report.failures])


def _rows_without(jobs: Sequence[Job], others: Sequence[Job]) -> list[tuple[str, str, str]]:
    left_out = set(others)
    return [row for job in jobs if job not in left_out for row in rows_of(job)]
