"""How each contender looks. Nothing here needs matplotlib."""

import dataclasses
import itertools
import zlib
from typing import Any

import pandas as pd

GREY = "#808080"
MARKERS = ("o", "s", "D", "^", "v", "P", "X", "<", ">", "p", "*", "h")
DASHES = ((4, 1.5), (1, 1.3), (5, 1.3, 1, 1.3), (8, 2), (2.2, 2.2), (4, 1.2, 1, 1.2, 1, 1.2))


@dataclasses.dataclass(frozen=True)
class Look:
    """`marker` is matplotlib's code. `dash` has lengths on and off, in line widths; () is solid."""

    colour: str
    marker: str
    dash: tuple[float, ...] = ()

    def line(self) -> dict[str, Any]:
        """Keywords for `Axes.plot`."""
        return {
            "color": self.colour,
            "marker": self.marker,
            "linestyle": (0, self.dash) if self.dash else "-",
            "linewidth": 1.3,
            "markersize": 5,
            "markeredgecolor": "white",
            "markeredgewidth": 0.4,
        }


METHODS = {
    "deterministic": Look(GREY, "o"),
    "temperature": Look("#D99000", "s"),
    "ensemble": Look("#0A78BE", "D"),
    "mc_dropout": Look("#009E73", "^"),
    "tta": Look("#CC79A7", "v"),
    "svi": Look("#D55E00", "P"),
    "ll_dropout": Look("#45A8DE", "<"),
    "ll_svi": Look("#8A63D2", "X"),
}
"""After Okabe and Ito (2008), moved to where they read on white and on dark grey."""

OTHER_COLOURS = (
    *("#D6336C", "#8F9A1B", "#17A5AE", "#A8693A", "#B455C8", "#5F7FF0"),
    *("#4C9A2A", "#EE6F63", "#5C8799", "#B39462", "#A05F86", "#E03131"),
)


def looks(contenders: pd.DataFrame) -> dict[str, Look]:
    """By `name`, for the contenders of a Grid. No two look the same.

    The colour follows from the method's name alone, and so does the marker. A calibrator or variant
    keeps the colour, and takes its marker and dash from its own labels. Only where two contenders
    of one colour would be confused does the later one move on to another marker and dash.
    """
    found: dict[str, Look] = {}
    for labels in sorted(contenders.itertuples(), key=lambda x: (_extras(x), x.method, x.name)):
        plain = _of_method(labels.method)
        rivals = [look for look in found.values() if look.colour == plain.colour]
        start = _number(_extras(labels))
        choices = [] if _extras(labels) else [plain]
        for turn, step in itertools.product(range(len(DASHES)), range(len(MARKERS))):
            marker = MARKERS[(start + step) % len(MARKERS)]
            dash = DASHES[(start // len(MARKERS) + step + turn) % len(DASHES)]
            if marker != plain.marker:
                choices.append(Look(plain.colour, marker, dash))
        found[labels.name] = min(choices, key=lambda look: _likeness(look, rivals))
    return {name: found[name] for name in contenders.name}


def _of_method(method: str) -> Look:
    marker, colour = divmod(_number(method), len(OTHER_COLOURS))
    return METHODS.get(method, Look(OTHER_COLOURS[colour], MARKERS[marker % len(MARKERS)]))


def _extras(labels: Any) -> str:
    calibrator = "" if labels.calibrator in ("none", labels.method) else labels.calibrator
    return f"{calibrator} {labels.variant}".strip()


def _likeness(look: Look, rivals: list[Look]) -> tuple[int, int, int]:
    markers = sum(look.marker == rival.marker for rival in rivals)
    return rivals.count(look), markers, sum(look.dash == rival.dash for rival in rivals)


def _number(text: str) -> int:
    return zlib.crc32(text.encode())
