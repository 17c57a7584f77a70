"""How evidence becomes a verdict. One rule serves every claim."""

import dataclasses
import math
from collections.abc import Iterable, Sequence

from shiftbench.report.gaps import Gap

HELD, NOT_HELD, UNDECIDED, NOT_TESTED = "held", "not held", "undecided", "not tested"


@dataclasses.dataclass(frozen=True)
class Support:
    """A figure that is above 0 if the claim is true."""

    label: str
    gap: Gap


@dataclasses.dataclass(frozen=True)
class Judgement:
    """`evidence` is in order from the least favourable; `reason` says why there is no decision."""

    dataset: str
    network: str
    number: str
    statement: str
    rule: str
    verdict: str
    evidence: tuple[Support, ...] = ()
    reason: str = ""


def verdict(evidence: Sequence[Support], *, most: bool) -> str:
    """Held if all the intervals, or `most`, are above 0; not held if too many are below."""
    needed = len(evidence) // 2 + 1 if most else len(evidence)
    signs = [item.gap.sign for item in evidence]
    if signs.count(1) >= needed:
        return HELD
    return NOT_HELD if len(signs) - signs.count(-1) < needed else UNDECIDED


def weakest_first(evidence: Iterable[Support]) -> tuple[Support, ...]:
    """A figure that could not be made comes before the others that leave the matter open."""
    return tuple(
        sorted(evidence, key=lambda x: (x.gap.sign, not math.isnan(x.gap.mean), x.gap.mean))
    )
