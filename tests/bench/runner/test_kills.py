"""Kills, and several processes on one folder. Run it alone: it forks before JAX has started."""

import collections
import functools
import itertools
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets  # noqa: F401  (so that no child has to import it)

import shiftbench
from shiftbench.cli.main import main
from shiftbench.core import atomic, devices
from shiftbench.methods.inference import evaluator
from shiftbench.methods.training import loop
from shiftbench.runner import identity, plan, sweep
from shiftbench.store import keys
from shiftbench.store.locks import is_locked

pytestmark = pytest.mark.slow

EPOCHS = 30
SMALL = ("dataset=breast_cancer", "network=small_mlp", f"train.epochs={EPOCHS}")
SWEEP = ("run", "-m", *SMALL, "method=deterministic,ensemble", "calibrator=none,temperature")
SEEDS, NETWORKS, SETS = "seed=0,1", 10, 7
FORK = multiprocessing.get_context("fork")


def observed(arguments, log, prepare, on_event):
    """The command line, noting each piece of work in `log` and its messages beside it."""
    # Keys follow the code that is loaded, so it is hashed before any of it is patched.
    keys.fingerprint(identity.SHARED_CODE)
    plan.begin_request = lambda: None
    prepare()
    sys.stdout = sys.stderr = log.with_suffix(".txt").open("w", buffering=1)
    lines = log.open("w", buffering=1)
    resume, predict, replacing = loop.resume, evaluator.predict, atomic.replacing

    def note(stage, *details):
        lines.writelines(f"{stage} {each}\n" for each in details)
        on_event(stage)

    def noted_resume(progresses, data, on_epoch=lambda now: None):
        def noted_epoch(now):
            moved = [x for x, before in zip(now, latest, strict=True) if x.epoch > before.epoch]
            latest[:] = now
            note("train", *(f"{r.seed}/{r.member} {x.epoch}" for x in moved for r in x.recipes))
            on_epoch(now)

        latest = list(progresses)
        lines.writelines(f"cohort {[x.member for x in each.recipes]}\n" for each in progresses)
        return resume(progresses, data, noted_epoch)

    def noted_predict(predictors, test_set, size):
        note("predict", *[test_set.name] * len(predictors))
        return predict(predictors, test_set, size)

    def noted_replacing(path):
        if "runs" in path.parts and "training" not in path.parts:
            note("record", path.name)
        return replacing(path)

    loop.resume, evaluator.predict = noted_resume, noted_predict
    atomic.replacing = noted_replacing
    sys.exit(main(arguments))


class Child:
    def __init__(self, log, *arguments, prepare=lambda: None, on_event=lambda stage: None):
        self.log = log.with_suffix(".log")
        self.process = FORK.Process(target=observed, args=(arguments, self.log, prepare, on_event))
        self.process.start()

    def end(self, expected=0):
        self.process.join(300)
        self.process.kill()
        assert self.process.exitcode == expected, self.said()
        assert "Traceback" not in self.said() or "Exception ignored" in self.said()
        return self

    def said(self):
        file = self.log.with_suffix(".txt")
        return file.read_text() if file.exists() else ""

    def events(self, stage=""):
        return [line for line in self.log.read_text().splitlines() if line.startswith(stage)]


def signal_at(stage, count, number, delay=0.0):
    """Sends the process a signal `delay` seconds after its `count`th event of `stage`."""
    seen = collections.Counter()

    def on_event(now):
        seen[now] += 1
        if now == stage and seen[now] == count:
            send = functools.partial(os.kill, os.getpid(), number)
            threading.Timer(delay, send).start() if delay else send()

    return on_event


def checkpoints_every(seconds):
    def prepare():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's `&` ignores it.
        os.environ["SHIFTBENCH_CHECKPOINT_SECONDS"] = str(seconds)

    return prepare


def table(folder):
    """Of results.csv, which must be what the run folders hold."""
    written, stored = (shiftbench.load_results(x) for x in (folder / "results.csv", folder))
    pd.testing.assert_frame_equal(written, stored, check_dtype=False)
    return stored.drop(columns=["train_seconds", "predict_seconds"])


def curves(folder):
    return {x.relative_to(folder): x.read_text() for x in folder.glob("runs/*/training/*.csv")}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    Child(folder / "child", *SWEEP, SEEDS, f"results_dir={folder}").end()
    assert len(table(folder)) == 8 * (SETS - 1)
    assert not (folder / "cache" / "checkpoints").exists()
    return folder


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same(folder, undisturbed):
    pd.testing.assert_frame_equal(table(folder), table(undisturbed), check_exact=True)
    assert curves(folder) == curves(undisturbed)


def test_twenty_kills_end_in_the_undisturbed_table(undisturbed, tmp_path, random):
    stages = [("train", 2, 4)] * 8 + [("predict", 1, 2)] * 6 + [("record", 1, 6)] * 6
    numbers = random.permutation([signal.SIGKILL] * 10 + [signal.SIGTERM, signal.SIGINT] * 5)
    children, landed = [], collections.Counter()
    for (stage, least, most), number in zip(stages, numbers.tolist(), strict=True):
        kill = signal_at(stage, random.integers(least, most + 1), number, random.uniform(0, 0.002))
        sudden = number == signal.SIGKILL
        # A signal that can be caught must bring a checkpoint of its own.
        prepare = checkpoints_every(0 if sudden else 1000)
        child = Child(tmp_path / str(len(children)), *SWEEP, SEEDS, prepare=prepare, on_event=kill)
        children.append(child.end(-number if sudden else 128 + number))
        assert sudden or "the same command carries on" in child.said()
        landed[child.events()[-1].split()[0]] += 1
        assert main(["status"]) == 0
    children.append(Child(tmp_path / "last", *SWEEP, SEEDS).end())

    assert_same(tmp_path / "results", undisturbed)
    assert min(landed[stage] for stage in ("train", "predict", "record")) >= 3
    reached = collections.defaultdict(int)
    for child in children:
        for _, network, epoch in map(str.split, child.events("train")):
            assert int(epoch) >= reached[network], "more than the last epoch was lost"
            reached[network] = int(epoch)
    assert list(reached.values()) == [EPOCHS] * NETWORKS
    for name in ("checkpoints", "agendas"):
        assert not list(tmp_path.glob(f"results/cache/{name}/[!.]*"))


def test_four_processes_do_each_piece_of_work_once(undisturbed, tmp_path):
    barrier, first = FORK.Barrier(2), FORK.Semaphore(2)
    met = []

    def on_event(stage):
        """The first two to train wait for each other, so that one cannot do it all."""
        if not met and first.acquire(block=False):
            barrier.wait(200)
        met.append(stage)

    def prepare():
        devices.cores = lambda: 2

    options = {"prepare": prepare, "on_event": on_event}
    children = [Child(tmp_path / str(x), *SWEEP, SEEDS, **options) for x in range(4)]
    epochs = [event for child in children for event in child.end().events("train")]
    assert len(epochs) == len(set(epochs)) == NETWORKS * EPOCHS
    assert sum(len(child.events("predict")) for child in children) == 4 * SETS
    assert_same(tmp_path / "results", undisturbed)
    assert len(list(tmp_path.glob("results/runs/*/rows-*"))) == 8
    claims = tmp_path / "results/cache/claims"
    assert {is_locked(claims, file.stem) for file in claims.iterdir()} == {False}


def test_a_process_waits_for_a_lock_until_its_holder_dies(undisturbed, tmp_path, capsys):
    training_now, waiting = FORK.Event(), FORK.Event()

    def stall(stage):
        training_now.set()
        threading.Event().wait()

    def watch_sleep():
        sweep.time = type("Clock", (), {"sleep": lambda seconds: waiting.set()})

    holder = Child(tmp_path / "holder", "run", *SMALL, on_event=stall)
    try:
        assert training_now.wait(200)
        assert main(["status"]) == 0
        assert "seed 0: running, epoch 0 of 30" in capsys.readouterr().out
        other = Child(tmp_path / "other", *SWEEP, SEEDS, prepare=watch_sleep)
        assert waiting.wait(200)
        assert set(shiftbench.load_results().seed) == {1}
    finally:
        holder.process.kill()
    assert "another process to train deterministic epochs=30, seed 0" in other.end().said()
    assert_same(tmp_path / "results", undisturbed)


def test_copied_run_folders_merge(undisturbed, tmp_path):
    halves = [Child(tmp_path / x, *SWEEP, f"seed={x}", f"results_dir=half{x}") for x in "01"]
    for child in halves:
        child.end()
    shutil.copytree("half1/runs", "half0/runs", dirs_exist_ok=True)
    assert len(shiftbench.load_results("half0")) == len(table(undisturbed))
    shutil.copytree(undisturbed / "runs", "half0/runs", dirs_exist_ok=True)
    merged = Child(tmp_path / "merged", *SWEEP, SEEDS, "results_dir=half0").end()
    assert merged.events("train") == merged.events("predict") == []
    assert_same(tmp_path / "half0", undisturbed)


def test_a_resumed_training_keeps_its_grouping(tmp_path):
    def together():
        checkpoints_every(0)()
        devices.cohort_sizes = lambda members, per_device: [members]

    command = "run", *SMALL, "method=ensemble", "severities=0"
    kill = signal_at("train", 3, signal.SIGKILL)
    Child(tmp_path / "a", *command, "method.members=2", prepare=together, on_event=kill).end(-9)
    resumed = Child(tmp_path / "b", *command, "method.members=3").end()
    assert resumed.events("cohort") == ["cohort [0, 1]", "cohort [2]"]
    assert resumed.events("train")[:2] == ["train 0/0 3", "train 0/1 3"]


def test_a_signal_does_not_wait_for_the_epoch_under_way(tmp_path):
    def third_epoch_never_ends():
        checkpoints_every(1000)()
        run_each, calls = devices.run_each, itertools.count(1)

        def stall(_):
            os.kill(os.getpid(), signal.SIGTERM)
            threading.Event().wait()

        devices.run_each = lambda call, items: run_each(stall if next(calls) == 3 else call, items)

    Child(tmp_path / "a", "run", *SMALL, prepare=third_epoch_never_ends).end(143)
    assert Child(tmp_path / "b", "run", *SMALL).end().events("train")[0] == "train 0/0 3"


def test_a_divergence_is_not_trained_twice(tmp_path):
    first, second = (
        Child(tmp_path / x, "run", *SMALL, "train.learning_rate=1e6").end(1) for x in "ab"
    )
    assert (bool(first.events("train")), second.events("train")) == (True, [])
    assert "Training diverged" in second.said()


ACQUIRE = ("acquire", *SMALL[:2], "seed=0", "--measure=random", "--rounds=1", "--steps=1")


@pytest.mark.parametrize("command", [("run", *SMALL), ACQUIRE], ids=["run", "acquire"])
def test_a_truncated_compiled_program_is_made_again_quietly(tmp_path, command):
    Child(tmp_path / "first", *command, "results_dir=first").end()
    entries = list(Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).glob("*pooled-*"))
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:100])
    child = Child(tmp_path / "child", *command).end()
    assert "compilation cache" not in child.said()
    assert any(entry.exists() and entry.stat().st_size > 100 for entry in entries)


def test_tensorboard_reads_the_curves(undisturbed):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logs = list(undisturbed.glob("runs/*/training/*.csv"))
    assert len(logs) == 24
    for log in logs:
        events = EventAccumulator(str(log.with_suffix(""))).Reload().Scalars("loss")
        assert [event.step for event in events] == list(range(1, EPOCHS + 1))
        np.testing.assert_allclose([x.value for x in events], pd.read_csv(log).loss, rtol=1e-6)


def test_status_and_clean_do_not_import_jax(undisturbed):
    program = f"""
import sys, shiftbench.cli.main
for command in (["status"], ["clean", "--dry-run"]):
    assert shiftbench.cli.main.main([*command, "--results", {str(undisturbed)!r}]) == 0
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
