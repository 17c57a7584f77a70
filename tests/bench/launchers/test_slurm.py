"""Sweeps on the Slurm of tests/slurm.sh. `make test-slurm` runs these."""

import os
import signal
import subprocess
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

from shiftbench.launchers.shard import Shard

pytestmark = pytest.mark.slurm

SLURM = ("hydra/launcher=submitit_slurm", "hydra.launcher.cpus_per_task=2")


@pytest.fixture(autouse=True)
def private_cluster():
    """These tests pre-empt and cancel, so they must never reach a cluster that people use."""
    assert os.environ["SLURM_CONF"] == f"{os.environ['STATE']}/slurm.conf"


def call(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def job_of(worker):
    variables = Path(f"/proc/{worker}/environ").read_text().split("\0")
    values = dict(x.split("=", 1) for x in variables if x)
    return "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format(**values)


def test_requeued_jobs_carry_on_and_a_cancelled_one_is_named(here):
    """Seed 0 is warned of its time limit, seed 1 is pre-empted, and seed 2 is cancelled."""
    here.hold(0, 1, 2)
    sweep = here.start("method=held", "seed=0,1,2", *SLURM)
    timed_out, preempted, cancelled = [job_of(here.held(seed)) for seed in range(3)]
    sockets = call("ss", "--all", "--numeric", "--tcp", "--udp", "--no-header")
    assert "127.0.0.1:6817" in sockets
    assert [x.split()[0] for x in call("ip", "--brief", "link", "show", "up").splitlines()] == [
        "lo"
    ]

    call("scontrol", "update", "PartitionName=usual", "State=DOWN")
    call("scancel", cancelled)
    call("scancel", "--signal=USR2", timed_out)
    here.wait_for(lambda: waiting(timed_out))
    call("sbatch", "--partition=urgent", "--cpus-per-task=8", "--output=/dev/null", "--wrap=true")
    here.wait_for(lambda: waiting(preempted))
    call("scontrol", "update", "PartitionName=usual", "State=UP")
    status, output, errors = here.finish(sweep)

    assert status == 1 and "accuracy" in output, errors
    (failure,) = [line for line in errors.splitlines() if "Log: " in line]
    assert "seed 2: did not finish" in failure and failure.endswith(str(here.log(2)))
    for shard in (0, 1):
        log = here.log(shard).read_text()
        assert log.count("Starting as job") == 2 and "Resuming" in log, log
    assert here.run("method=held", "seed=0,1", "results_dir=plain")[:2] == (0, output)
    pd.testing.assert_frame_equal(here.table(), here.table("plain"))


def waiting(job):
    return call("squeue", "--noheader", "--format=%T", f"--jobs={job}") == "PENDING"


def test_ctrl_c_cancels_the_jobs(here):
    sweep = here.start("seed=0,1", *SLURM, "+hydra.launcher.additional_parameters.hold=true")
    assert any(line.startswith("Submitted") for line in sweep.stderr)
    assert call("squeue", "--noheader")
    os.killpg(sweep.pid, signal.SIGINT)
    status, _, errors = here.finish(sweep)
    assert status == 130 and "Cancelled 2 unfinished" in errors
    assert not call("squeue", "--noheader")


def test_slurms_refusal_is_passed_on(here):
    status, _, errors = here.run(*SLURM, "hydra.launcher.partition=nowhere")
    assert status == 1 and "invalid partition" in errors and "Traceback" not in errors


def test_a_shard_on_a_whole_node_starts_once(here):
    status, _, errors = here.run(*SLURM, "+hydra.launcher.additional_parameters.exclusive=true")
    assert status == 0, errors
    assert here.log(0).read_text().count("Starting as job") == 1


@pytest.mark.parametrize("gpus", ["gpus_per_task", "gpus_per_node"])
def test_requests_by_the_gpu_are_valid_and_lack_only_a_node_with_one(here, gpus):
    _, _, errors = here.run(SLURM[0], f"hydra.launcher.{gpus}=1", "hydra.launcher.cpus_per_gpu=2")
    assert "Requested node configuration is not available" in errors


def test_an_answer_that_shows_late_is_not_lost(tmp_path, monkeypatch):
    from shiftbench.launchers import cluster

    shard, job, questions = Shard(tmp_path / "0.yaml"), mock.Mock(job_id="1_0"), []

    def ended(jobs):
        questions.append(jobs)
        if len(questions) == 2:
            shard.answer.touch()
        return {job: "COMPLETED"}

    monkeypatch.setattr(cluster, "_submit", lambda shards, settings: [job])
    monkeypatch.setattr(cluster, "_ended", ended)
    assert [x.answer.exists() for x in cluster.run([shard], {})] == [True]
