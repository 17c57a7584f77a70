"""A shard is the jobs of one process. It travels as a file of settings, and answers with a file."""

import dataclasses
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import yaml

from shiftbench.core import atomic
from shiftbench.launchers.resources import Slot
from shiftbench.settings.compose import Config


@dataclasses.dataclass(frozen=True)
class Shard:
    file: Path

    @property
    def log(self) -> Path:
        return self.file.with_suffix(".log")

    @property
    def answer(self) -> Path:
        return self.file.with_suffix(".json")

    def write(self, configs: Sequence[Config]) -> None:
        jobs = [vars(x) | {"config_dirs": list(map(str, x.config_dirs))} for x in configs]
        atomic.write_text(self.file, yaml.safe_dump(jobs, sort_keys=False))
        atomic.write_text(self.log, "")

    def read(self) -> list[Config]:
        jobs = yaml.safe_load(self.file.read_bytes())
        return [Config(**x | {"config_dirs": list(map(Path, x["config_dirs"]))}) for x in jobs]

    def start(self, slot: Slot) -> subprocess.Popen[bytes]:
        """Start the shard in a new process, whose JAX sees only the cores and GPUs of `slot`."""
        slot.enter()
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "shiftbench", "run", f"--shard={self.file}"],
                env=slot.environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def watch(self, process: subprocess.Popen[bytes]) -> None:
        """Wait for the shard's process, and end it if the wait is cut short."""
        try:
            if (status := process.wait()) < 0:
                self.note(f"Ended by signal {-status} ({signal.strsignal(-status)}).")
        finally:
            process.terminate()
            process.wait()

    def note(self, line: str) -> None:
        with atomic.into(self.log.parent), self.log.open("a") as log:
            print(line, file=log)

    def last_words(self) -> str:
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return " ".join(lines[-2:])
