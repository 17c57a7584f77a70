"""Selective prediction: answer the most confident cases, and refer the rest to an expert."""

import dataclasses
from typing import NamedTuple

import numpy as np

from shiftbench.core.errors import check_number
from shiftbench.metrics.evidence import ClassifierEvidence
from shiftbench.metrics.outcomes import Outcomes

STARTS = 10


class RiskCoverage(NamedTuple):
    """Arrays [N]: the share of cases answered, from 1/N to 1, and the error rate among them."""

    coverage: np.ndarray
    risk: np.ndarray


def risk_coverage(outcomes: Outcomes) -> RiskCoverage:
    """The curve by falling confidence, averaged over all orders of the tied examples."""
    _, kept, errors = _cuts(outcomes)
    answered = np.arange(1, kept[-1] + 1)
    expected_errors = np.interp(answered, np.append(0, kept), np.append(0, errors))
    return RiskCoverage(answered / kept[-1], expected_errors / answered)


@dataclasses.dataclass(frozen=True)
class Aurc:
    """The area under the risk-coverage curve (Geifman et al., 2019)."""

    def __call__(self, evidence: ClassifierEvidence) -> dict[str, float]:
        if evidence.outcomes.labels is None:
            return {}
        return {"aurc": float(risk_coverage(evidence.outcomes).risk.mean())}


@dataclasses.dataclass(frozen=True)
class Referral:
    """Refer the cases below a confidence threshold, so that the rest err at most `max_error`.

    The threshold that just meets the rate on validation data misses it on new data about half the
    time. This one meets it with probability `assurance`, on data like the validation data. Where
    no threshold can be shown to, every case is referred.
    """

    max_error: float = 0.01
    assurance: float = 0.95

    def __post_init__(self) -> None:
        check_number("max_error", self.max_error, above=0, below=1)
        check_number("assurance", self.assurance, above=0, below=1)

    def __call__(self, evidence: ClassifierEvidence) -> dict[str, float]:
        outcomes, limit = evidence.outcomes, self.max_doubt(evidence.validation().outcomes)
        if limit is None:
            return {"referral_share": 1.0}
        referred = outcomes.doubt > np.float64(limit)
        columns = {"referral_threshold": 1 - limit, "referral_share": float(referred.mean())}
        if outcomes.labels is not None and not referred.all():
            columns["referral_error"] = float(np.mean(~outcomes.correct[~referred]))
        return columns

    def max_doubt(self, validation: Outcomes) -> float | None:
        """The highest doubt to accept, by Learn then Test (Angelopoulos et al., 2021).

        From each tenth of the rows, the cut moves on while an exact binomial test still shows the
        error rate to be below `max_error`. The starts share the chance of a false pass.
        """
        from scipy.special import bdtr

        doubts, kept, errors = _cuts(validation)
        passes = bdtr(errors, kept, self.max_error) <= (1 - self.assurance) / STARTS
        starts = np.searchsorted(kept * STARTS, kept[-1] * np.arange(1, STARTS + 1))
        if not passes[starts].any():
            return None
        start = starts[passes[starts]][-1]
        return float(doubts[start + np.logical_and.accumulate(passes[start:]).sum() - 1])


def _cuts(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct doubt, rising, and how many examples and errors have at most that much."""
    doubts, sizes = np.unique(outcomes.doubt, return_counts=True)
    errors = np.searchsorted(np.sort(outcomes.doubt[~outcomes.correct]), doubts, side="right")
    return doubts, sizes.cumsum(), errors
