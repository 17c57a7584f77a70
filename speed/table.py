"""The one table, as lines of Markdown that also read well in a terminal."""

import numpy as np
from case import Case
from harness import Measured

COLUMNS = {
    "work": -34,
    "input": -38,
    "fastest peer": -28,
    "ours (s)": 8,
    "peer (s)": 8,
    "ratio": 7,
    "compile (s)": 11,
    "ours (MB)": 9,
    "peer (MB)": 9,
    "rounds": 6,
    "remarks": -7,
}
"""Widths; the negative ones are aligned left."""


def header() -> str:
    rule = ["-" * -width if width < 0 else "-" * (width - 1) + ":" for width in COLUMNS.values()]
    return f"{line(*COLUMNS)}\n{line(*rule)}"


def line(*cells: str) -> str:
    filled = zip([*cells, *[""] * len(COLUMNS)], COLUMNS.values(), strict=False)
    return "| " + " | ".join(x.ljust(-n) if n < 0 else x.rjust(n) for x, n in filled) + " |"


def row(case: Case, measured: Measured, tenth: Measured | None) -> str:
    """`tenth` is the same work on a tenth of the input. An empty peer means that none is known."""
    ours, theirs = measured.ours, measured.theirs
    mine, other = ours.turns[0], theirs.turns[0] if theirs else {}
    remarks = [mine["remark"]] if mine["remark"] else []
    if other.get("remark"):
        remarks.append(f"peer: {other['remark']}")
    if tenth:
        memory = mine["memory"] / max(tenth.ours.turns[0]["memory"], 1e6)
        remarks.append(f"time {ours.seconds / tenth.ours.seconds:.1f}×, memory {memory:.1f}×")
    return line(
        case.work,
        case.input,
        measured.peer or ("not timed" if tenth and tenth.peer else ""),
        figure(ours.seconds),
        figure(theirs.seconds) if theirs else "",
        f"{figure(measured.ratio, 2)}×" if theirs else "",
        figure(mine["compilation"], 2) if mine["compilation"] else "",
        *(f"{x['memory'] / 1e6:,.0f}" if x else "" for x in (mine, other)),
        str(len(ours.turns)),
        "; ".join(remarks),
    )


def figure(value: float, digits: int = 3) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")
