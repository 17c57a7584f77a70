"""Run shards on Slurm, through submitit.

Hydra's plugin would give up on all jobs at the first that is lost, could not cancel them, and
would wait for ever where Slurm keeps no accounts. So its settings go to submitit from here.
"""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from typing import Any

import submitit

from shiftbench.core import progress
from shiftbench.core.errors import InputError
from shiftbench.launchers.resources import Slot
from shiftbench.launchers.shard import Shard

GENERAL = ("name", "timeout_min", "cpus_per_task", "gpus_per_node", "mem_gb", "stderr_to_stdout")
"""submitit wants the cluster's name before all other settings."""

LONGEST_PAUSE = 30.0
"""Seconds between two questions to Slurm."""

NFS_SECONDS = 65.0
"""How long a file that a node has written may stay unseen here; NFS's default is a minute."""

KILLED = (
    "BOOT_FAIL",
    "CANCELLED",
    "DEADLINE",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
)


class Requeued(submitit.helpers.Checkpointable):
    """submitit starts this again after a time-out, and the shard takes up its checkpoints."""

    def __call__(self, shard: Shard) -> None:
        job = submitit.JobEnvironment()
        shard.note(f"Starting as job {job.job_id} on {job.hostname}.")
        shard.watch(shard.start(Slot()))
        if not shard.answer.exists() and _in_grace(job.job_id):
            subprocess.run(["scontrol", "requeue", job.job_id], check=False)


def _in_grace(job_id: str) -> bool:
    """Slurm does not requeue a pre-empted job that ends within the partition's GraceTime."""
    query = ["squeue", "--noheader", f"--jobs={job_id}", "--Format=State,PreemptTime"]
    words = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    return "RUNNING" in words and "N/A" not in words


def run(shards: Sequence[Shard], settings: dict[str, Any]) -> Iterator[Shard]:
    """Yield each shard as it ends. Their folder must be new and private: it holds pickles."""
    waiting = dict(zip(_submit(shards, settings), shards, strict=True))
    start = time.monotonic()
    left: dict[Any, float] = {}
    try:
        arrays = dict.fromkeys(job.job_id.split("_")[0] for job in waiting)
        progress.say(f"Submitted {' '.join(arrays)}.")
        while waiting:
            time.sleep(min(0.5 + (time.monotonic() - start) / 30, LONGEST_PAUSE))
            for job, state in _ended(list(waiting)).items():
                shard, since = waiting[job], left.setdefault(job, time.monotonic())
                # Listing the folder makes NFS look again, where it would remember a missing file.
                if shard.answer not in list(shard.answer.parent.iterdir()):
                    if state not in KILLED and time.monotonic() - since < NFS_SECONDS:
                        continue
                    shard.note(f"Job {job.job_id} left the queue; see also {job.paths.stderr}.")
                yield waiting.pop(job)
    except BaseException:
        if waiting:
            subprocess.run(["scancel", "--quiet", *(job.job_id for job in waiting)], check=False)
            progress.say(f"Cancelled {len(waiting)} unfinished shards.")
        raise


def _submit(shards: Sequence[Shard], settings: dict[str, Any]) -> list[Any]:
    if settings["cpus_per_gpu"] and settings["gpus_per_task"]:  # Slurm 22 refuses the pair.
        cores = settings["cpus_per_gpu"] * settings["gpus_per_task"]
        settings = settings | {"cpus_per_gpu": None, "cpus_per_task": cores}
    own = {key if key in GENERAL else f"slurm_{key}": x for key, x in settings.items()}
    # Some clusters requeue a pre-empted job only if it asks.
    # Without a count of tasks, a whole node would start a copy for each `cpus_per_task` cores.
    own["slurm_additional_parameters"] = {"requeue": True, "ntasks": 1} | settings[
        "additional_parameters"
    ]
    folder, timeouts = shards[0].file.parent / "submitit", own.pop("slurm_max_num_timeout")
    executor = submitit.AutoExecutor(folder, "slurm", slurm_max_num_timeout=timeouts)
    executor.update_parameters(**own)
    try:
        return executor.map_array(Requeued(), shards)
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the sweep: {' '.join(str(error).split())}") from error


def _ended(jobs: Sequence[Any]) -> dict[Any, str]:
    """The jobs that have ended, with their state if Slurm still knows it."""
    query = ["squeue", "--all", "--array", "--states=all", "-h", "--format=%i %T"]
    listed = subprocess.run(
        [*query, f"--user={os.getuid()}"], capture_output=True, text=True, check=False
    )
    if listed.returncode:
        progress.say(f"Slurm does not answer; still waiting. {listed.stderr.strip()}")
        return {}
    known = dict(line.split()[:2] for line in listed.stdout.splitlines())
    states = {job: known.get(job.job_id, "") for job in jobs}
    return {job: x for job, x in states.items() if x in ("", "COMPLETED", "FAILED", *KILLED)}
