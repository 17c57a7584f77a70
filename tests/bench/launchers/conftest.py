"""Sweeps in processes of their own, with a method that can be caught in mid-training."""

import contextlib
import dataclasses
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import shiftbench

QUICK = ("dataset=breast_cancer", "network.widths=[8]", "severities=[1]")
TRAINING = ("train.epochs=3", "train.batch_size=16", "train.learning_rate=0.03")

HELD = '''
"""A training whose seed has a file hold-SEED stops once after an epoch, until that file goes."""
import os, time
from pathlib import Path
from shiftbench.methods.training import loop
from shiftbench.methods.deterministic import Deterministic

resume = loop.resume

def held_resume(wave, data, on_epoch):
    seed = wave[0].recipes[0].seed
    hold, held = Path(f"hold-{seed}"), Path(f"held-{seed}")

    def after_epoch(now):
        on_epoch(now)
        if hold.exists() and not held.is_symlink():
            held.symlink_to(str(os.getpid()))
            while hold.exists():
                time.sleep(0.05)

    return resume(wave, data, after_epoch)

loop.resume = held_resume

class Held(Deterministic):
    pass
'''


@dataclasses.dataclass
class Workplace:
    folder: Path
    started: list = dataclasses.field(default_factory=list)

    def start(self, *arguments):
        command = [sys.executable, "-m", "shiftbench", "run", "-m", "--config-dir=own", *QUICK]
        self.started.append(
            subprocess.Popen(
                [*command, *TRAINING, *arguments],
                cwd=self.folder,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        )
        return self.started[-1]

    def finish(self, process):
        output, errors = process.communicate(timeout=600)
        return process.returncode, output, errors

    def run(self, *arguments):
        return self.finish(self.start(*arguments))

    def hold(self, *seeds):
        for seed in seeds:
            (self.folder / f"hold-{seed}").touch()

    def release(self, seed):
        (self.folder / f"hold-{seed}").unlink()

    def held(self, seed):
        """The id of the process that is held in this seed's training."""
        link = self.folder / f"held-{seed}"
        self.wait_for(link.is_symlink)
        return int(str(link.readlink()))

    def wait_for(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def table(self, results="results"):
        table = shiftbench.load_results(self.folder / results)
        return table.drop(columns=["train_seconds", "predict_seconds"])

    def log(self, shard):
        return max(self.folder.glob("results/launches/*")) / f"{shard}.log"


@pytest.fixture
def here(tmp_path):
    (tmp_path / "own" / "method").mkdir(parents=True)
    (tmp_path / "own" / "held.py").write_text(HELD)
    (tmp_path / "own" / "method" / "held.yaml").write_text("_target_: held.Held")
    workplace = Workplace(tmp_path)
    yield workplace
    for process in workplace.started:
        if process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
