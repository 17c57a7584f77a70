"""Time a case's sides in turn, since a CPU's speed drifts."""

import contextlib
import dataclasses
import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, TextIO

from case import HERE, Case

LIBRARIES = {
    "shell": (),
    "ours": (
        "shiftbench.runner.sweep",
        "shiftbench.api.experiments",
        "shiftbench.scoring.calibrate",
        "scipy.optimize",
    ),
    "peers": (
        "torch._inductor.compile_fx",
        "torch_uncertainty.transforms.corruption",
        "imagecorruptions",
        "peer_calibrators",
        "peer_metrics",
    ),
}
SETTINGS = {
    "JAX_ENABLE_COMPILATION_CACHE": "false",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    # These two keep PyTorch from starting CUDA before the fork, and processes beside a timing.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}
CLOSE = 1.25
"""Peers within this factor of the fastest in the first round take part in the others."""


class Failed(Exception):
    """A process ended without an answer; the log has its traceback."""


class Process:
    """A server's child, which is ended on leaving `stack`."""

    def __init__(self, connection: socket.socket, stack: contextlib.ExitStack) -> None:
        self.connection, self.id = stack.enter_context(connection), None
        self.answers = stack.enter_context(connection.makefile())
        stack.callback(self.end)

    def ask(self, request: list | None, patience: float | None = None) -> Any:
        self.connection.settimeout(patience)
        self.connection.sendall(f"{json.dumps(request)}\n".encode())
        if not (line := self.answers.readline()):
            raise Failed
        return json.loads(line)

    def set_up(self, *request: object) -> "Timings":
        self.id = self.ask(list(request))
        return Timings(self)

    def end(self) -> None:
        if self.id:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.id, signal.SIGKILL)


@dataclasses.dataclass
class Timings:
    """One side's turns so far."""

    process: Process
    turns: list[dict] = dataclasses.field(default_factory=list)

    def take_turn(self, patience: float | None = None) -> None:
        self.turns.append(self.process.ask(None, patience))

    @property
    def seconds(self) -> float:
        return statistics.median(turn["seconds"] for turn in self.turns)


@dataclasses.dataclass(frozen=True)
class Measured:
    ours: Timings
    peer: str = ""
    theirs: Timings | None = None

    @property
    def ratio(self) -> float:
        """The peer's time over ours: the median, round by round."""
        pairs = zip(self.theirs.turns, self.ours.turns, strict=True)
        return statistics.median(a["seconds"] / b["seconds"] for a, b in pairs)


class Harness(contextlib.ExitStack):
    """Starts each server when it is first needed, in the working directory."""

    def __init__(self, peers: Path, log: TextIO, rounds: int) -> None:
        super().__init__()
        self.peers, self.log, self.rounds, self.started = peers, log, rounds, set()
        self.our_process = self.enter_context(contextlib.ExitStack())

    def measure(self, part: str, index: int, case: Case, tenth: Measured | None) -> Measured:
        """`tenth` is the case just measured, if this one has ten times its input."""
        given = case.given()
        given = given and str(given)
        if tenth:
            process = tenth.ours.process
        else:
            self.our_process.close()
            process = Process(self._connect("shell" if case.shell else "ours"), self.our_process)
        with contextlib.ExitStack() as stack:
            ours = process.set_up(part, index, "", given)
            ours.take_turn()
            peers, probed, patience = {}, {"ours": ours}, None
            for name in case.peers:
                process = Process(self._connect("shell" if case.shell else "peers"), stack)
                theirs, start = process.set_up(part, index, name, given), time.perf_counter()
                try:
                    theirs.take_turn(None if case.steady else patience)
                except TimeoutError:
                    process.end()
                    continue
                peers[name] = probed[name] = theirs
                patience = patience or 1 + 4 * (time.perf_counter() - start)
            best = min((x.seconds for x in peers.values()), default=0)
            peers = {name: x for name, x in peers.items() if x.seconds <= CLOSE * best}
            self._more_rounds([ours, *peers.values()], case.budget)
        for name, timings in probed.items():
            turns = ", ".join(f"{x['seconds']:.3g} (CPU {x['cpu']:.3g})" for x in timings.turns)
            print(f"  {name}: {turns}", file=self.log)
        return Measured(ours, *min(peers.items(), key=lambda x: x[1].seconds, default=()))

    def _more_rounds(self, sides: list[Timings], budget: float) -> None:
        """As many as fit in the budget, judged by the turn before."""
        for _ in range(self.rounds - 1):
            budget -= sum(side.turns[-1]["took"] for side in sides)
            if budget < 0:
                return
            for side in sides:
                side.take_turn()

    def _connect(self, server: str) -> socket.socket:
        address = f"{server}.socket"
        if server not in self.started:
            python = self.peers if server == "peers" else sys.executable
            process = subprocess.Popen(
                [python, HERE / "server.py", address, *LIBRARIES[server]],
                env=os.environ | SETTINGS | {"PEERS_PYTHON": str(self.peers)},
                stdout=subprocess.PIPE,
                stderr=self.log,
            )
            self.enter_context(process)
            self.callback(process.kill)
            if b"ready\n" not in process.stdout:
                raise Failed
            self.started.add(server)
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address)
        return connection
