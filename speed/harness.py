"""Time shiftbench and its peers in turn, and tabulate the ratios."""

import dataclasses
import json
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from shiftbench import tables

HERE = Path(__file__).parent

Side = Callable[[], Mapping[str, float]]
"""Does the work once, and gives each part's seconds."""


@dataclasses.dataclass(frozen=True)
class Line:
    """Medians over the rounds. `ratio` is the fastest peer's time over ours, round by round."""

    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float = float("nan")
    ratio: float = float("nan")


def side_by_side(ours: Side, peers: Mapping[str, Side], *, rounds: int) -> list[Line]:
    """A line for each part of the work. The sides take turns, since a CPU's speed drifts."""
    timings = [(ours(), {name: peer() for name, peer in peers.items()}) for _ in range(rounds)]
    lines = []
    for work in timings[0][0]:
        own = [mine[work] for mine, _ in timings]
        others = {
            name: [theirs[name][work] for _, theirs in timings]
            for name in peers
            if work in timings[0][1][name]
        }
        if not others:
            lines.append(Line(work, statistics.median(own)))
            continue
        fastest = min(others, key=lambda name: statistics.median(others[name]))
        ratio = statistics.median(a / b for a, b in zip(others[fastest], own, strict=True))
        medians = statistics.median(own), fastest, statistics.median(others[fastest])
        lines.append(Line(work, *medians, ratio))
    return lines


def script(python: str, name: str, *arguments: str) -> dict[str, float]:
    """Run a script of this folder in a process of its own, and read its last line as JSON."""
    done = subprocess.run([python, HERE / name, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name} {' '.join(arguments)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def table(lines: list[Line]) -> str:
    rows = [
        {
            "work": line.work,
            "fastest peer": line.peer,
            "ours (s)": f"{line.seconds:.3g}",
            "peer (s)": f"{line.peer_seconds:.3g}" if line.peer else "",
            "ratio": f"{line.ratio:.2f}×" if line.peer else "",
        }
        for line in lines
    ]
    return tables.text(pd.DataFrame(rows), labels=2)
