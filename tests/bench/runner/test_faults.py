"""Failing jobs, failing disks and damaged files, in one process. with_faults.py has several."""

import dataclasses
import errno
import fcntl
import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shiftbench
from shiftbench.core import atomic
from shiftbench.datasets import disk_cache
from shiftbench.datasets.testsets import GeneratedShift
from shiftbench.methods.inference import evaluator
from shiftbench.methods.method import Method
from shiftbench.methods.objective import Objective
from shiftbench.methods.training import loop
from shiftbench.runner.experiment import from_config
from shiftbench.runner.sweep import plan, run_experiments
from shiftbench.settings.compose import compose
from shiftbench.store import active_jobs
from shiftbench.store.locks import Locks, is_locked
from shiftbench.store.paths import Paths

SMALL = ("dataset=breast_cancer", "network=small_mlp", "train.epochs=4", "severities=[1]")
SECONDS = ["train_seconds", "predict_seconds"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return folder, shiftbench.run(*SMALL, f"results_dir={folder}")


@pytest.fixture
def results(finished, tmp_path):
    return Path(shutil.copytree(finished[0], tmp_path / "results"))


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "user")


def assert_undisturbed(finished):
    table, expected = (x.drop(columns=SECONDS) for x in (shiftbench.load_results(), finished[1]))
    pd.testing.assert_frame_equal(table, expected, check_exact=True)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def bug(*_):
    raise ZeroDivisionError("my bug")


@dataclasses.dataclass(frozen=True)
class BadObjective(Objective):
    __call__ = bug


@dataclasses.dataclass(frozen=True)
class Buggy(Method):
    where: str

    def recipes(self, base):
        objective = BadObjective() if self.where == "training" else base.objective
        return (
            bug() if self.where == "recipes" else [dataclasses.replace(base, objective=objective)]
        )

    def predictor(self, trained, data):
        return bug() if self.where == "predictor" else BadOnHost()


class BadOnHost:
    def prepare(self, batch_shape):
        return evaluator.CompiledPredictor(bug, 1)


@dataclasses.dataclass(frozen=True)
class BadCalibrator:
    fit = bug


def test_a_bug_in_any_part_fails_its_job_alone_and_shows_until_mended(results, finished, command):
    shutil.rmtree(results / "runs")
    shutil.rmtree(results / "cache" / "predictions")
    (sound,) = map(from_config, compose(SMALL, multirun=False, config_dirs=[]))
    parts = {x: {"method": Buggy(x)} for x in ("recipes", "training", "predictor", "prediction")}
    parts["calibrator"] = {"calibrator": BadCalibrator()}
    parts["metric"] = {"metrics": {"bad": bug}}
    parts["shift"] = {"shifts": {"bad": GeneratedShift(bug, (1,))}}

    def named(name, **changes):
        labels = dataclasses.replace(sound.labels, method=name)
        return dataclasses.replace(sound, labels=labels, **changes)

    outcome = run_experiments([*(named(x, **parts[x]) for x in parts), sound])
    assert [line.split()[0] for line in outcome.failures] == list(parts)
    assert_undisturbed(finished)
    for line in outcome.failures:
        message, file = line.partition("seed 0: ")[2].split(" Traceback: ")
        assert message == "ZeroDivisionError: my bug."
        assert "in bug" in Path(file).read_text()
    assert command("status")[1].count("my bug") == 7

    run_experiments([named("training")])
    assert "Finished: 2\n" in (output := command("status")[1])
    assert "Partial: 0\n\nFailed: 6\n" in output


@pytest.mark.parametrize(
    ("module", "name", "error", "advice"),
    [
        (loop, "resume", RuntimeError("RESOURCE_EXHAUSTED: 9 GB"), "Lower train.batch_size or"),
        (loop, "start", RuntimeError("INTERNAL: Out of memory allocating"), "Lower train."),
        (evaluator, "predict", RuntimeError("CUDA out of memory."), "Lower eval.batch_size"),
        (evaluator, "predict", MemoryError(), "Lower eval.batch_size or method.members."),
    ],
)
def test_lack_of_memory_names_the_setting(command, monkeypatch, module, name, error, advice):
    def exhausted(*_):
        raise error

    monkeypatch.setattr(module, name, exhausted)
    status, _, errors = command("run", *SMALL, "method=ensemble", "method.members=1")
    assert status == 1
    assert f"seed 0: Out of memory. {advice}" in errors


@pytest.mark.parametrize(("number", "writes"), [(errno.EROFS, 0), (errno.ENOSPC, 2)])
def test_a_failing_disk_stops_the_sweep_at_once(results, command, monkeypatch, number, writes):
    before, calls = contents(results / "runs"), []

    def fsync(_):
        calls.append(None)
        if len(calls) > writes:
            raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", fsync)
    status, _, errors = command("run", "-m", *SMALL, "seed=1,2")
    assert (status, len(calls)) == (1, writes + 1)
    assert errors.splitlines()[-1].startswith("shiftbench: Cannot write to results/")
    assert errors.count(os.strerror(number)) == 1
    assert before.items() <= contents(results / "runs").items()
    assert not list(results.rglob("*.partial"))


def test_no_flipped_byte_changes_what_is_read(tmp_path, random):
    file, arrays = tmp_path / "file.npz", {"a": np.arange(3.0), "b": np.array(["x"])}
    atomic.write_arrays(file, arrays, {"n": 1})
    whole = file.read_bytes()
    for place in range(len(whole)):
        flipped = whole[place] ^ 1 << random.integers(8)
        file.write_bytes(whole[:place] + bytes([flipped]) + whole[place + 1 :])
        try:
            np.testing.assert_equal(atomic.read_arrays(file), (arrays, {"n": 1}))
        except shiftbench.InputError as error:
            assert f"{file} is damaged" in str(error)
            assert "pickle" not in str(error)


@pytest.mark.parametrize("damage", ["missing", "wrong", "swapped"])
def test_a_valid_file_with_other_arrays_is_made_again(results, finished, damage):
    shutil.rmtree(results / "runs")
    files = sorted((results / "cache").rglob("*.npz"))
    for file, other in zip(files, [x.read_bytes() for x in files[-2:] + files[:-2]], strict=True):
        arrays = dict(np.load(file))
        first = next(name for name in arrays if name != "_about")
        arrays[first] = arrays[first] + 1
        if damage == "missing":
            del arrays[first]
        file.write_bytes(other) if damage == "swapped" else np.savez(file, **arrays)
    shiftbench.run(*SMALL)
    assert_undisturbed(finished)


@pytest.mark.parametrize(
    ("change", "words"),
    [({"format": 3}, "newer"), ({"rows": [1]}, "damaged"), ({"rows": [{}]}, "damaged")],
)
def test_a_result_that_cannot_be_read_is_named(results, command, change, words):
    (file,) = results.glob("runs/*/rows-*.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    for arguments in (["status"], ["compare"], ["run", *SMALL]):
        status, _, errors = command(*arguments)
        assert status == 1
        assert file.name in errors
        assert words in errors


@pytest.fixture
def epochs(monkeypatch):
    """Lists the epochs that get trained. Ctrl-C comes after the second that is listed."""
    done, resume = [], loop.resume

    def interrupted(progresses, data, on_epoch):
        def count(now):
            on_epoch(now)
            done.append(now[0].epoch)
            if len(done) == 2:
                raise KeyboardInterrupt

        return resume(progresses, data, count)

    monkeypatch.setattr(loop, "resume", interrupted)
    return done


@pytest.mark.parametrize("damaged", [False, True])
def test_an_interrupted_training_carries_on(command, epochs, finished, tmp_path, damaged):
    handler = signal.getsignal(signal.SIGTERM)
    assert command("run", *SMALL)[0] == 130
    assert signal.getsignal(signal.SIGTERM) == handler
    assert "seed 0: stopped, epoch 2 of 4" in command("status")[1]
    (checkpoint,) = tmp_path.glob("results/cache/checkpoints/*")
    if damaged:
        checkpoint.write_bytes(checkpoint.read_bytes()[:-30])
    assert command("run", *SMALL)[0] == 0
    assert epochs == ([1, 2, 1, 2, 3, 4] if damaged else [1, 2, 3, 4])
    assert_undisturbed(finished)
    assert not checkpoint.exists()
    assert "Partial: 0" in command("status")[1]
    (log,), (whole,) = (x.glob("runs/*/training/*.csv") for x in (Path("results"), finished[0]))
    assert log.read_text() == whole.read_text()


def test_a_run_that_reuses_a_network_has_its_curve(results):
    shiftbench.run(*SMALL, "method=temperature")
    first, second = map(pd.read_csv, results.glob("runs/*/training/network-0.csv"))
    pd.testing.assert_frame_equal(first, second)
    assert first.epoch.tolist() == [1, 2, 3, 4]
    assert first.loss[0] > first.loss[3] > 0


def test_a_file_system_without_locks_works_and_says_so(command, finished, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)
    status, _, errors = command("run", *SMALL)
    assert (status, errors.count("has no locks")) == (0, 1)
    assert_undisturbed(finished)


def test_clean_frees_its_own_caches_and_nothing_else(results, command, tmp_path):
    decoded = Path(os.environ["SHIFTBENCH_DATA_CACHE"])
    (run,) = results.glob("runs/*")
    ours = [run / f".run.json.{'0' * 32}.partial", tmp_path / "user" / f"jit_f-{'0' * 64}-cache"]
    caches = [*results.glob("cache/*/"), *results.glob("cache/predictions/*")]
    theirs = [folder / "mine.npz" for folder in (*caches, tmp_path / "user", decoded)]
    theirs.append(decoded / ("0" * 32) / "inputs.npy")
    disk_cache.cached("images", lambda: np.zeros((1, 2, 2, 1), np.uint8), 1)
    for file in (*ours, *theirs):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("x")
    before = contents(tmp_path)
    planned = command("clean", "--dry-run")[1]
    assert contents(tmp_path) == before
    assert command("clean")[1] == planned.replace("Would free", "Freed")
    kept = {x for x in before if x not in ours and results / "cache" not in x.parents}
    assert contents(tmp_path) == {x: before[x] for x in before if x in kept or x in theirs}
    assert disk_cache.is_whole(disk_cache.entry("images"))
    command("clean", "--data")
    assert sorted(decoded.iterdir()) == [decoded / ("0" * 32), decoded / "mine.npz"]


def test_a_live_run_shows_and_keeps_its_files(results, command):
    (experiment,) = map(from_config, compose(SMALL, multirun=False, config_dirs=[]))
    (job,) = plan([experiment])
    item = active_jobs.Item(job.run.labels, "new", job.networks, 4, "0" * 16, list(job.sets))
    with active_jobs.announced(Paths(results), [item]), Locks(Paths(results).locks) as locks:
        assert "queued, 0 of 3 sets predicted" in command("status")[1]
        locks.acquire(item.predictor)
        assert "running, 0 of 3 sets predicted" in command("status")[1]
        assert "of networks for a run in progress" in command("clean")[1]
        assert [x.stem for x in results.glob("cache/*/**/*.npz")] == job.networks


def test_clean_spares_a_run_that_starts_during_its_search(results, command, monkeypatch):
    walk, partial = os.walk, results / "runs" / f".run.json.{'0' * 32}.partial"
    with Locks(Paths(results).locks) as locks:

        def start_and_walk(folder):
            if not locks.held and locks.acquire("0" * 16):
                partial.touch()
            return walk(folder)

        monkeypatch.setattr(os, "walk", start_and_walk)
        assert command("clean")[0] == 0
    assert partial.exists()


def test_a_released_lock_keeps_its_file(tmp_path):
    with Locks(tmp_path) as locks:
        locks.acquire("work")
        inode = (tmp_path / "work.lock").stat().st_ino
    assert is_locked(tmp_path, "work") is False
    assert (tmp_path / "work.lock").stat().st_ino == inode
