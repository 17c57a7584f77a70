"""Shards that submitit runs, on Slurm or on this machine.

Hydra's plugin would give up on all jobs at the first that is lost, could not cancel them, and
would wait for ever where Slurm keeps no accounts. So its settings go to submitit from here.
"""

import dataclasses
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import submitit

from shiftbench.core import progress
from shiftbench.core.errors import InputError
from shiftbench.launchers.resources import Slot, has_gpu_support
from shiftbench.launchers.shard import Shard

GENERAL = ("name", "timeout_min", "cpus_per_task", "gpus_per_node", "mem_gb", "stderr_to_stdout")
"""submitit wants the cluster's name before all other settings."""

LONGEST_PAUSE = 30.0
"""Seconds between two questions to Slurm."""


class Requeued(submitit.helpers.Checkpointable):
    """submitit starts this again after a time-out, and the shard takes up its checkpoints."""

    def __call__(self, shard: Shard, slot: Slot) -> None:
        job = submitit.JobEnvironment()
        shard.note(f"Starting as job {job.job_id} on {job.hostname}.")
        shard.watch(shard.start(slot))
        if job.name() == "slurm" and not shard.answer.exists() and _in_grace(job.job_id):
            subprocess.run(["scontrol", "requeue", job.job_id], check=False)


def _in_grace(job_id: str) -> bool:
    """Slurm does not requeue a pre-empted job that ends within the partition's GraceTime."""
    query = ["squeue", "--noheader", f"--jobs={job_id}", "--Format=State,PreemptTime"]
    words = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    return "RUNNING" in words and "N/A" not in words


@dataclasses.dataclass(frozen=True)
class Here:
    settings: dict[str, Any]

    def submit(self, folder: Path, *arguments: Sequence[Any]) -> list[Any]:
        executor = submitit.AutoExecutor(folder, "local")
        executor.update_parameters(**self.settings)
        # Its controllers inherit the error output, and print a traceback when they are cancelled.
        with (folder / "controllers.log").open("w") as log, os.fdopen(os.dup(2)) as ours:
            os.dup2(log.fileno(), 2)
            try:
                return executor.map_array(Requeued(), *arguments)
            finally:
                os.dup2(ours.fileno(), 2)

    def remaining(self, jobs: Sequence[Any]) -> list[Any]:
        return [job for job in jobs if not job.done()]

    def cancel(self, jobs: Sequence[Any]) -> None:
        for job in jobs:
            job.cancel()
        while self.remaining(jobs):
            time.sleep(0.1)


@dataclasses.dataclass(frozen=True)
class Slurm:
    settings: dict[str, Any]

    def submit(self, folder: Path, *arguments: Sequence[Any]) -> list[Any]:
        settings = self.settings
        own = {key if key in GENERAL else f"slurm_{key}": x for key, x in settings.items()}
        # Some clusters requeue a pre-empted job only if it asks.
        own["slurm_additional_parameters"] = {"requeue": True} | settings["additional_parameters"]
        timeouts = own.pop("slurm_max_num_timeout")
        executor = submitit.AutoExecutor(folder, "slurm", slurm_max_num_timeout=timeouts)
        executor.update_parameters(**own)
        gpus = settings["gpus_per_node"] or settings["gpus_per_task"] or settings["gres"]
        if gpus and not has_gpu_support():
            progress.say(
                "JAX will not use a GPU: that needs shiftbench[cuda], or ACCELERATOR=cuda."
            )
        try:
            return executor.map_array(Requeued(), *arguments)
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the sweep: {' '.join(str(error).split())}") from error

    def remaining(self, jobs: Sequence[Any]) -> list[Any]:
        """All of them, while Slurm does not answer."""
        query = ["squeue", "--all", "--array", "-h", "--format=%i", f"--user={os.getuid()}"]
        listed = subprocess.run(query, capture_output=True, text=True, check=False)
        if listed.returncode:
            progress.say(f"Slurm does not answer; still waiting. {listed.stderr.strip()}")
            return list(jobs)
        queued = set(listed.stdout.split())
        return [job for job in jobs if job.job_id in queued]

    def cancel(self, jobs: Sequence[Any]) -> None:
        subprocess.run(["scancel", "--quiet", *(job.job_id for job in jobs)], check=False)


def run(shards: Sequence[Shard], slots: Sequence[Slot], cluster: Here | Slurm) -> Iterator[Shard]:
    """Yields each shard as it ends. Their folder must be new and private: it holds pickles."""
    jobs = cluster.submit(shards[0].file.parent / "submitit", shards, slots)
    waiting = dict(zip(jobs, shards, strict=True))
    start = time.monotonic()
    try:
        progress.say(f"Submitted {' '.join(dict.fromkeys(x.job_id.split('_')[0] for x in jobs))}.")
        while waiting:
            time.sleep(min(0.5 + (time.monotonic() - start) / 30, LONGEST_PAUSE))
            remaining = set(cluster.remaining(list(waiting)))
            for job in [job for job in waiting if job not in remaining]:
                shard = waiting.pop(job)
                if not shard.answer.exists():
                    shard.note(f"Job {job.job_id} left the queue; see also {job.paths.stderr}.")
                yield shard
    except BaseException:
        if waiting:
            cluster.cancel(list(waiting))
            progress.say(f"Cancelled {len(waiting)} unfinished shards.")
        raise
