"""How each contender looks. Nothing here needs matplotlib."""

import dataclasses
import itertools
import zlib
from typing import Any

import pandas as pd

GREY = "#808080"
MARKERS = ("o", "s", "D", "^", "v", "P", "X", "<", ">", "p", "*", "h")
DASHES = ((4, 1.5), (1, 1.3), (5, 1.3, 1, 1.3), (8, 2), (2.2, 2.2), (4, 1.2, 1, 1.2, 1, 1.2))
EVEN_WEIGHT = {"o": 1, "s": 0.9, "D": 0.85, "*": 1.7}
"""Factors on the size of markers, so that all look about as large."""


@dataclasses.dataclass(frozen=True)
class Look:
    """`marker` is matplotlib's code. `dash` has lengths on and off, in line widths; () is solid."""

    colour: str
    marker: str
    dash: tuple[float, ...] = ()

    def points(self, size: float = 6.5) -> dict[str, Any]:
        """Keywords for `Axes.plot`, without the line."""
        return self.line(size) | {"linestyle": "none"}

    def line(self, size: float = 5) -> dict[str, Any]:
        """Keywords for `Axes.plot`."""
        return {
            "color": self.colour,
            "marker": self.marker,
            "linestyle": (0, self.dash) if self.dash else "-",
            "linewidth": 1.3,
            "markersize": size * EVEN_WEIGHT.get(self.marker, 1.2),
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
    "swag": Look("#8F9A1B", ">"),
    "laplace": Look("#A8693A", "p"),
    "sngp": Look("#D6336C", "h"),
    "batch_ensemble": Look("#17A5AE", "*"),
    "evidential": Look("#B455C8", "s"),
    "mahalanobis": Look("#5F7FF0", "v"),
    "knn": Look("#4C9A2A", "o"),
    "mixup": Look("#EE6F63", "D"),
    "label_smoothing": Look("#5C8799", "P"),
    "learned_confidence": Look("#B39462", "^"),
}
"""All read on white and on dark grey. The first seven follow Okabe and Ito (2008); beyond them,
colour-blind readers need the marker too."""

OTHER_COLOURS = (
    *("#E03131", "#2FB36B", "#A05F86", "#E87D1E", "#7C8F5A", "#9C8CE0"),
    *("#2B8A8A", "#E060B0", "#A88400", "#6C72B0", "#B86B6B", "#6FA8A0"),
)


def looks(contenders: pd.DataFrame) -> dict[str, Look]:
    """A distinct colour, marker and dash for each contender of a Grid, by name.

    The colour and marker follow from the method's name alone, and go to its plainest contender,
    with a solid line. Its other calibrators and variants keep the colour, and take a marker and
    dash from their own labels, moving on to the next where that would confuse two contenders.
    """
    found: dict[str, Look] = {}
    for labels in sorted(contenders.itertuples(), key=lambda x: (len(_extras(x)), x.name)):
        plain = _of_method(labels.method)
        rivals = [look for look in found.values() if look.colour == plain.colour]
        start, choices = _number(labels.method + _extras(labels)), [plain]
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
