"""Imports one side's libraries once, and forks a process for each case that it is asked to time.

So a case begins with nothing compiled and has a peak memory of its own; only its tenfold input
follows it in the same process. Requests and answers are lines of JSON: a request names a side to
set up, or is null for a turn.
"""

import importlib
import json
import os
import resource
import socketserver
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from case import Case, Told, Work

TURN = 0.1
"""Quick work is repeated for this many seconds, and its median taken."""
LONG = 1.0
"""From this many seconds on, a first call may count."""

COMPILING: list[tuple[float, float]] = []


def peak_bytes(who: int = resource.RUSAGE_SELF) -> int:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def note_compilation(event: str, start: float, end: float, **_: object) -> None:
    if event.startswith("/jax/core/compile/"):
        COMPILING.append((start, end))


def compile_seconds() -> float:
    """The time in which JAX was tracing, lowering or compiling; the spans nest and overlap."""
    total = reached = 0.0
    for start, end in sorted(COMPILING):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total


def timed(work: Work) -> tuple[float, float, Told]:
    """Seconds by the clock, and of this process's CPU time."""
    start, cpu = time.perf_counter(), time.process_time()
    told = work()
    spent = time.perf_counter() - start, time.process_time() - cpu
    return *spent, told if isinstance(told, Told) else Told()


def turns(case: Case, work: Work, idle: int) -> Iterator[dict]:
    COMPILING.clear()
    first, cpu, told = timed(work)
    compilation = compile_seconds()
    warm = case.tenfold or not compilation
    counts = warm and not case.steady and first - compilation > LONG
    seconds = [first - compilation] if counts else []
    while True:
        while sum(seconds) < TURN:
            latest, cpu, _ = timed(work)
            seconds.append(latest)
        memory = peak_bytes(resource.RUSAGE_CHILDREN) if case.shell else peak_bytes() - idle
        yield {
            "seconds": told.scale * statistics.median(seconds),
            "cpu": told.scale * cpu,
            "took": sum(seconds),
            "compilation": compilation,
            "memory": memory + told.memory,
            "remark": told.remark,
        }
        seconds = []


class Timer(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        os.setpgid(0, 0)
        idle = peak_bytes()
        for line in self.rfile:
            if request := json.loads(line):
                part, index, peer, given = request
                case = importlib.import_module(part).CASES[index]
                side = case.peers[peer] if peer else case.ours
                timings = turns(case, side(*([Path(given)] if given else [])), idle)
            answer = os.getpid() if request else next(timings)
            self.wfile.write(f"{json.dumps(answer)}\n".encode())


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    pass


def main(address: str, *libraries: str) -> None:
    for library in libraries:
        importlib.import_module(library)
    if jax := sys.modules.get("jax"):
        jax.monitoring.register_event_time_span_listener(note_compilation)
    with Server(address, Timer) as server:
        print("ready", flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
