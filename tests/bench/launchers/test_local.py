"""Sweeps through joblib and submitit's local executor. `make test-launchers` runs these."""

import os
import signal
from pathlib import Path

import pandas as pd
import pytest

from shiftbench import InputError
from shiftbench.launchers.settings import separate
from shiftbench.settings import studies

pytestmark = pytest.mark.slow

JOBLIB = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
SLURM = "hydra/launcher=submitit_slurm"


def test_a_launched_study_gives_the_table_of_a_plain_one(here):
    (here.folder / "own" / "study").mkdir()
    (here.folder / "own" / "study" / "mine.yaml").write_text(
        'jobs: [["method=held,temperature,tta"], ["method=mc_dropout", "method.samples=2"]]'
    )
    status, output, errors = here.run("--study=mine", *JOBLIB)
    assert status == 0, errors
    assert "3 job(s) in 2 shard(s)" in errors and "Skipping tta" in errors
    assert {x.name for x in here.folder.iterdir()} == {"own", "results"}
    assert here.log(0).parent.stat().st_mode & 0o077 == 0
    assert "hydra" not in studies.recorded(here.folder / "results")[0].command
    assert here.run("--study=mine", "results_dir=plain")[:2] == (0, output)
    pd.testing.assert_frame_equal(here.table(), here.table("plain"))

    status, again, errors = here.run("--study=mine", *JOBLIB)
    assert (status, again) == (0, output)
    assert "Launching" not in errors


def test_a_killed_worker_and_a_failing_job_stop_no_other(here):
    here.hold(0, 1)
    sweep = here.start("method=held", "seed=0,1,2", "train.learning_rate=0.01,1e30", *JOBLIB)
    first, second = here.held(0), here.held(1)
    if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) > 1:
        assert not os.sched_getaffinity(first) & os.sched_getaffinity(second)
    os.kill(first, signal.SIGKILL)
    here.release(1)
    status, output, errors = here.finish(sweep)
    assert status == 1 and "accuracy" in output
    assert set(here.table().seed) == {1, 2}
    killed, *failed = [line for line in errors.splitlines() if "Log: " in line]
    assert "seed 0: did not finish" in killed and "signal 9" in killed
    assert killed.endswith(str(here.log(0)))
    assert len(failed) == 2 and all("diverged" in line for line in failed)


@pytest.mark.parametrize(
    ("settings", "stop"),
    [
        (JOBLIB, lambda pid: os.killpg(pid, signal.SIGINT)),
        (("hydra/launcher=submitit_local",), lambda pid: os.kill(pid, signal.SIGTERM)),
    ],
    ids=["joblib and Ctrl-C", "submitit and SIGTERM"],
)
def test_an_interrupted_sweep_ends_its_workers_and_carries_on(here, settings, stop):
    here.hold(0)
    sweep = here.start("method=held", *settings)
    worker = here.held(0)
    stop(sweep.pid)
    status, _, errors = here.finish(sweep)
    assert status > 128 and "unfinished" in errors and "Traceback" not in errors
    here.wait_for(lambda: not Path(f"/proc/{worker}/exe").exists())
    assert here.run("method=held", *settings)[0] == 0
    assert "Resuming" in here.log(0).read_text()


def test_a_bad_setting_is_refused_before_anything_is_launched(here):
    status, _, errors = here.run("method=ensemble", "method.members=2,0", *JOBLIB)
    assert status == 1 and "method.members" in errors
    assert not (here.folder / "results").exists()


def test_a_file_or_an_argument_takes_the_place_of_a_default(tmp_path):
    (tmp_path / "hydra" / "launcher").mkdir(parents=True)
    (tmp_path / "hydra" / "launcher" / "ours.yaml").write_text(
        "defaults: [submitit_slurm]\npartition: gpu\ncpus_per_task: 16"
    )
    arguments = ["hydra/launcher=ours", "seed=1", "+hydra.launcher.additional_parameters.nice=5"]
    chosen, others = separate(arguments, [tmp_path])
    assert (chosen.kind, others) == ("submitit_slurm", ["seed=1"])
    expected = {"partition": "gpu", "cpus_per_task": 16, "max_num_timeout": 100}
    assert chosen.settings.items() >= expected.items()
    assert chosen.settings["additional_parameters"] == {"nice": 5}
    chosen, _ = separate([SLURM, "hydra.launcher.max_num_timeout=0"])
    assert chosen.settings["max_num_timeout"] == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ((SLURM, "hydra.launcher.partiton=a"), "Did you mean 'partition'"),
        ((SLURM, "hydra.launcher.nodes=2"), "has no effect"),
        ((SLURM, "hydra.launcher.submitit_folder=shared"), "has no effect"),
        ((SLURM, "hydra.launcher.timeout_min=3"), "no time to work"),
        ((SLURM, "hydra.launcher.mem_gb=much"), "mem_gb"),
        ((*JOBLIB, "hydra.launcher.n_jobs=0"), "cannot be 0"),
        ((*JOBLIB, "hydra.launcher.n_jobs=1,2"), "one value"),
    ],
)
def test_bad_launcher_settings(settings, message):
    with pytest.raises(InputError, match=message):
        separate(settings)
