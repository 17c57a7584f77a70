"""`make speed`: time shiftbench beside its peers. Run nothing else meanwhile.

A ratio is the peer's time over ours. Memory is the host's peak, inputs included: for a command all
of it, and for a call what it adds to the imported libraries. On a tenfold input, the remarks say
how our time and memory grew. The first run is the slowest, since it fills torch.compile's cache.
"""

import argparse
import contextlib
import importlib
import os
import platform
import re
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import table
from case import has_gpu
from harness import Failed, Harness

PARTS = (
    "job",
    "networks",
    "methods",
    "corruptions",
    "metrics",
    "calibrators",
    "loaders",
    "commands",
)
FAILED = "failed"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--peers", required=True, type=Path, help="the Python that has the peers")
    add("--rounds", type=int, default=5, help="at most; costly work gets fewer")
    add("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS))
    add("--work", default="", metavar="PATTERN", help="only rows whose 'work, input' has this")
    add("--output", type=Path, default=Path("build/speed.md"), help="default: %(default)s")
    return parser.parse_args()


def rows(harness: Harness, part: str, pattern: str) -> Iterator[str]:
    measured = {}
    for index, case in enumerate(importlib.import_module(part).CASES):
        if not re.search(pattern, f"{case.work}, {case.input}"):
            continue
        start = time.perf_counter()
        try:
            tenth = measured.get(index - 1) if case.tenfold else None
            measured[index] = harness.measure(part, index, case, tenth)
            yield table.row(case, measured[index], tenth)
        except Failed:
            yield table.line(case.work, case.input, FAILED)
        took = time.perf_counter() - start
        print(f"{part}: {case.work}, {case.input} took {took:.1f} s", file=harness.log, flush=True)


def main() -> None:
    arguments = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output, peers = arguments.output.absolute(), arguments.peers.absolute()
    output.parent.mkdir(parents=True, exist_ok=True)
    hardware = f"{os.cpu_count()} {platform.machine()} cores{' and a GPU' * has_gpu()}"
    failures, start = 0, time.perf_counter()
    with (
        output.open("w", encoding="utf-8") as markdown,
        output.with_suffix(".log").open("w", encoding="utf-8") as log,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        Harness(peers, log, arguments.rounds) as harness,
    ):

        def say(text: str) -> None:
            for file in (sys.stdout, markdown):
                print(text, file=file, flush=True)

        say(f"{hardware}, Python {platform.python_version()}\n\n{table.header()}")
        for part in arguments.only:
            for row in rows(harness, part, arguments.work):
                failures += f"| {FAILED} " in row
                say(row)
    print(f"\nWrote {output} in {(time.perf_counter() - start) / 60:.1f} minutes")
    if failures:
        sys.exit(f"{failures} rows failed; see {log.name}")


if __name__ == "__main__":
    main()
