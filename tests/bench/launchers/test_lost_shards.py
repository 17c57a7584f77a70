"""What the launching command does about its shards, with their work done in this process."""

import errno
import os
from pathlib import Path

import pytest

from shiftbench.cli import run as run_command
from shiftbench.cli import status
from shiftbench.cli.main import main
from shiftbench.core.errors import InputError
from shiftbench.launchers import settings as launcher
from shiftbench.launchers import sweep
from shiftbench.store import failures
from shiftbench.store.paths import Paths
from shiftbench.store.runs import RunFolder

SMALL = ("dataset=breast_cancer", "network=small_mlp", "train.epochs=4", "severities=[1]")


@pytest.fixture
def launch(command, monkeypatch, tmp_path):
    """Runs a sweep of `seeds`, with `work(shard)` in place of each shard's process."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "user")
    chosen = launcher.Launcher("joblib", {"n_jobs": 2})
    monkeypatch.setattr(run_command, "separate", lambda settings, _: (chosen, settings))

    def launch(seeds, work):
        def run(_, shards, workers):
            for shard in shards:
                work(shard)
                yield shard

        monkeypatch.setattr(sweep, "_run", run)
        return command("run", "-m", *SMALL, f"seed={seeds}")

    return launch


def finish(shard):
    sweep.run_shard(shard.file)


def test_status_shows_the_shards_that_wait_and_those_that_are_lost(launch, command):
    seen = []

    def die(shard):
        seen.append(status.text(Path("results"), []))
        shard.note("No such module.")

    assert launch("0,1", die)[0] == 1
    assert "seeds 0-1: queued" in seen[0]
    assert "seed 1: queued" in seen[1] and "seed 0: did not finish. No such module." in seen[1]
    assert "Partial: 0\n\nFailed: 2\n" in command("status")[1]


def test_a_full_disk_stops_the_other_shards(launch, monkeypatch):
    started = []

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill(shard):
        started.append(shard)
        monkeypatch.setattr(os, "fsync", full)

    code, _, errors = launch("0,1,2", fill)
    assert (code, len(started)) == (1, 1)
    assert "Cannot write to results/" in errors


def test_a_stored_job_ends_its_failure_without_a_launch(launch, command):
    launch("0", finish)
    (folder,) = Path("results/runs").iterdir()
    labels = RunFolder(folder).run().labels
    failures.keep(Paths(Path("results")), labels, InputError("A bad metric."), [])
    assert launch("0", pytest.fail)[0] == 0
    assert "Failed: 0" in command("status")[1]


def test_clean_frees_only_launches_that_no_shard_can_need(launch, command):
    def finish_and_clean(shard):
        finish(shard)
        main(["clean"])
        assert shard.answer.exists()

    launch("1", lambda shard: None)
    (unanswered,) = Path("results/launches").iterdir()
    assert launch("0", finish_and_clean)[0] == 0
    (notes := Path("results/launches/notes")).mkdir()
    assert "launch logs" in command("status")[1]
    assert "of launch logs in" in command("clean")[1]
    assert set(Path("results/launches").iterdir()) == {unanswered, notes}
