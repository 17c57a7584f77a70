"""Check a sweep, send its jobs to other processes, and gather what they did."""

import contextlib
import dataclasses
import signal
import tempfile
import time
from collections.abc import Generator, Sequence
from pathlib import Path

import jax

from shiftbench import api, atomic, config, failures, progress, recording, runner
from shiftbench.config import Config
from shiftbench.datasets.errors import InputError
from shiftbench.experiment import from_config
from shiftbench.launching import slots
from shiftbench.launching.dividing import divide
from shiftbench.launching.launcher import MOST_SHARES, Launcher
from shiftbench.launching.shares import Share
from shiftbench.places import Places
from shiftbench.plan import Job, plan

SHARES_PER_WORKER = 4
"""Enough to even out the load. Each further one would pay for a start and a compilation."""


def launch(
    launcher: Launcher, configs: Sequence[Config], config_dirs: Sequence[Path]
) -> api.Report:
    """Uses no accelerator, so that a login node or the workers keep theirs."""
    launcher.check_usable()
    api.set_up_jax()
    accelerated = launcher.has_accelerators()
    jax.config.update("jax_platforms", "cpu")
    experiments = [from_config(each, accelerated=accelerated) for each in configs]
    config_of = dict(zip(map(id, experiments), configs, strict=True))
    planned = plan(experiments, tolerant=True)
    jobs = [job for job in planned if job.has_custom_predictor or not _answered(job)]
    runner.check_networks(jobs)
    reports = []
    if jobs:
        workers, most = _bounds(launcher)
        groups = [(job.data, job.places, job.run.labels.seed) for job in jobs]
        needs = [[(job.places, key) for key in (*job.networks, job.predictor_key)] for job in jobs]
        with runner.announced(planned, set(jobs)):
            folder, launched = _new_folder(jobs[0].places), {}
            for number, positions in enumerate(divide(needs, groups, least=workers, most=most)):
                share, own = Share(folder / f"{number}.yaml"), [jobs[x] for x in positions]
                share.write([config_of[id(job.experiment)] for job in own], config_dirs)
                launched[share] = own
            progress.say(
                f"Launching {len(jobs)} job(s) in {len(launched)} share(s). Logs: {folder}"
            )
            reports = _gather(launcher, launched, workers)
    return api.Report(
        rows=[*_rows_without(planned, jobs), *(row for report in reports for row in report.rows)],
        failures=[line for report in reports for line in report.failures],
    )


def _gather(launcher: Launcher, launched: dict[Share, list[Job]], workers: int) -> list[api.Report]:
    """Each share is looked at as it ends, so that a failing disk stops the others."""
    reports = {}
    with (
        progress.bar("Shares", len(launched)) as advance,
        contextlib.closing(_run(launcher, list(launched), workers)) as ended,
    ):
        for share in ended:
            reports[share] = _report(share, launched[share])
            advance(f"share {share.file.stem} has ended")
    return [reports[share] for share in launched]


def _answered(job: Job) -> bool:
    """Whether the results folder has the job's rows. Any trouble is left for a worker to report."""
    with contextlib.suppress(Exception):
        _, *tested = job.sets
        if job.folder.rows().keys() >= set(tested) and not recording.unpredicted(job):
            recording.record(job)
            return True
    return False


def carry_out(file: Path) -> api.Report:
    """The worker's side."""
    if hasattr(signal, "SIGUSR2"):
        # Slurm's warning of a time-out is for submitit, which then ends this process in good order.
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    share = Share(file)
    configs, config_dirs = share.read()
    for folder in config_dirs:
        config.admit(folder)
    report = api.run_configs(configs)
    atomic.write_json(share.answer, dataclasses.asdict(report))
    return report


def _bounds(launcher: Launcher) -> tuple[int, int]:
    """How many shares can run at once, and how many there may be."""
    if launcher.kind == "submitit_slurm":
        return launcher.settings["array_parallelism"], MOST_SHARES
    workers = slots.this_machine().workers(launcher.settings.get("n_jobs"))
    # submitit's local executor starts every share at once.
    queues = launcher.kind == "joblib" and workers > 1
    return workers, workers * SHARES_PER_WORKER if queues else workers


def _run(launcher: Launcher, shares: list[Share], workers: int) -> Generator[Share, None, None]:
    here = slots.this_machine().split(min(workers, len(shares)))
    if launcher.kind == "joblib":
        from shiftbench.launching import local

        yield from local.run(shares, here, verbose=launcher.settings["verbose"])
    else:
        from shiftbench.launching import submitted

        if launcher.kind == "submitit_local":
            yield from submitted.run(shares, here, submitted.Here(launcher.settings))
        else:
            anywhere = [slots.Slot()] * len(shares)
            yield from submitted.run(shares, anywhere, submitted.Slurm(launcher.settings))


def _new_folder(places: Places) -> Path:
    """One that only this user can enter, so that no file in it is another's or an older sweep's."""
    with atomic.into(parent := places.launches.resolve()):
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))


def _report(share: Share, jobs: Sequence[Job]) -> api.Report:
    if share.answer.exists():
        report = atomic.read_json(share.answer, api.Report)
    else:
        lost = [job for job in jobs if not _answered(job)]
        names = "; ".join(map(api.job_name, lost))
        cause = f"did not finish. {share.last_words()}"
        for job in lost:
            failures.keep(job.places, job.run.labels, InputError(f"{cause} Log: {share.log}"), [])
        report = api.Report(_rows_without(jobs, lost), [f"{names}: {cause}"] if lost else [])
    return dataclasses.replace(report, failures=[f"{x} Log: {share.log}" for x in report.failures])


def _rows_without(jobs: Sequence[Job], others: Sequence[Job]) -> list[tuple[str, str, str]]:
    left_out = set(others)
    return [row for job in jobs if job not in left_out for row in api.rows_of(job)]
