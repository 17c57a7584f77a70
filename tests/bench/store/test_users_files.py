"""No command overwrites or removes what is not its own, or compares different test sets."""

import os
from pathlib import Path

import numpy as np
import pytest

from shiftbench.core import atomic
from shiftbench.datasets import disk_cache

PREDICTIONS = "label,prob_0,prob_1\n0,0.9,0.1\n1,0.4,0.6\n"


@pytest.mark.parametrize(
    ("file", "arguments"),
    [
        ("results/results.csv", "score results/results.csv --name mine"),
        ("results/results.csv", "run dataset=breast_cancer"),
        ("shifts.png", "preview"),
    ],
)
def test_a_users_file_is_not_replaced(command, file, arguments):
    Path("results").mkdir()
    Path(file).write_text(PREDICTIONS)
    status, _, errors = command(*arguments.split())
    assert status == 1 and f"{file} is not shiftbench's" in errors
    assert Path(file).read_text() == PREDICTIONS
    assert not Path("results/runs").exists()


def test_a_report_replaces_only_its_own_page_and_figures(command, file_runs):
    file_runs("plain", lambda severity, seed: {"accuracy": 1 - severity / 10}, seeds=1)
    assert command("report")[0] == 0
    page, (figure,) = Path("results/report.html"), Path("results/figures").glob("*.png")
    page.unlink()
    assert command("report")[0] == 0
    for file in (page, figure):
        page.unlink()
        file.write_text("mine")
        assert "is not shiftbench's" in command("report")[2]
        assert file.read_text() == "mine"


def test_clean_spares_what_any_command_is_writing(command, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: Path("user"))

    def images():
        for _ in range(2):
            yield np.zeros((300, 300, 3), np.uint8)
            assert command("clean", "--data")[0] == 0

    with atomic.writing(Path("results/report.html")) as file:
        file.write(b"whole")
        file.flush()
        os.utime(file.name, (0, 0))
        assert len(disk_cache.cached("images", images, 2)) == 2
    assert Path("results/report.html").read_text() == "whole"


@pytest.mark.parametrize(
    ("labels", "is_same"),
    [([1, 1, 0, 0, 0, 0], True), ([0, 0, 0, 1, 1, 1], False), ([0, 0, 1], False)],
)
def test_only_runs_on_the_same_test_set_are_subtracted(command, labels, is_same):
    for name, own in (("first", [0, 0, 0, 0, 1, 1]), ("second", labels)):
        np.savez("own.npz", labels=own, probs=np.full((len(own), 2), [0.7, 0.3]))
        assert command("score", "own.npz", "--name", name)[0] == 0
    for source in ("results", "results/results.csv"):
        status, _, errors = command("compare", "--against=first", f"--results={source}")
        assert (status == 0, "no seed and test set in common" in errors) == (is_same, not is_same)
        assert ("clean (inputs" in command("compare", f"--results={source}")[1]) != is_same
