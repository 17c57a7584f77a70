"""What the launching command does about its shares, with their work done in this process."""

import errno
import os
from pathlib import Path

import pytest

from shiftbench import cli, failures, status, store
from shiftbench.datasets.errors import InputError
from shiftbench.launching import launcher, sweep
from shiftbench.places import Places

SMALL = ("dataset=breast_cancer", "network=small_mlp", "train.epochs=4", "severities=[1]")


@pytest.fixture
def launch(command, monkeypatch, tmp_path):
    """Runs a sweep of `seeds`, with `work(share)` in place of each share's process."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "user")
    chosen = launcher.Launcher("joblib", {"n_jobs": 2})
    monkeypatch.setattr(launcher, "separate", lambda settings, _: (chosen, settings))

    def launch(seeds, work):
        def run(_, shares, workers):
            for share in shares:
                work(share)
                yield share

        monkeypatch.setattr(sweep, "_run", run)
        return command("run", "-m", *SMALL, f"seed={seeds}")

    return launch


def finish(share):
    sweep.carry_out(share.file)


def test_status_shows_the_shares_that_wait_and_those_that_are_lost(launch, command):
    seen = []

    def die(share):
        seen.append(status.text(Path("results"), []))
        share.note("No such module.")

    assert launch("0,1", die)[0] == 1
    assert "seeds 0-1: queued" in seen[0]
    assert "seed 1: queued" in seen[1] and "seed 0: did not finish. No such module." in seen[1]
    assert "Partial: 0\n\nFailed: 2\n" in command("status")[1]


def test_a_full_disk_stops_the_other_shares(launch, monkeypatch):
    started = []

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill(share):
        started.append(share)
        monkeypatch.setattr(os, "fsync", full)

    code, _, errors = launch("0,1,2", fill)
    assert (code, len(started)) == (1, 1)
    assert "Cannot write to results/" in errors


def test_a_stored_job_ends_its_failure_without_a_launch(launch, command):
    launch("0", finish)
    (folder,) = Path("results/runs").iterdir()
    labels = store.RunFolder(folder).run().labels
    failures.keep(Places(Path("results")), labels, InputError("A bad metric."), [])
    assert launch("0", pytest.fail)[0] == 0
    assert "Failed: 0" in command("status")[1]


def test_clean_frees_only_launches_that_no_share_can_need(launch, command):
    def finish_and_clean(share):
        finish(share)
        cli.main(["clean"])
        assert share.answer.exists()

    launch("1", lambda share: None)
    (unanswered,) = Path("results/launches").iterdir()
    assert launch("0", finish_and_clean)[0] == 0
    (notes := Path("results/launches/notes")).mkdir()
    assert "launch logs" in command("status")[1]
    assert "of launch logs in" in command("clean")[1]
    assert set(Path("results/launches").iterdir()) == {unanswered, notes}
