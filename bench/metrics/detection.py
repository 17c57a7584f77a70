"""How well a score tells positives (OOD inputs, or errors) from negatives.

Positives should score higher. Scores are arrays [N], and may be infinite.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping

import numpy as np

from shiftbench.methods.predictions.distribution import Distribution
from shiftbench.metrics.evidence import BlockedPredictions, ClassifierEvidence, PerExample

Measure = Callable[[np.ndarray, np.ndarray], float]
Scores = Mapping[str, np.ndarray]


def auroc(negatives: np.ndarray, positives: np.ndarray) -> float:
    """The chance that a positive scores higher than a negative; ties count one half."""
    negatives, positives = np.sort(negatives), np.sort(positives)
    below = np.searchsorted(negatives, positives, side="left")
    up_to = np.searchsorted(negatives, positives, side="right")
    return float((below.sum() + up_to.sum()) / (2 * len(negatives) * len(positives)))


def two_class_auc(predictions: BlockedPredictions[Distribution]) -> dict[str, float]:
    """`auc`, by the log odds of the second class, where there are two and the labels have both."""
    labels = predictions.labels
    if labels is None or (labels.min(), labels.max()) != (0, 1) or predictions.classes != 2:
        return {}
    odds = np.concatenate(predictions.map(lambda part, _: np.diff(part.parameters)[:, 0]))
    return {"auc": auroc(odds[labels == 0], odds[labels == 1])}


def aupr(negatives: np.ndarray, positives: np.ndarray) -> float:
    """Average precision: the mean over positives of the precision at their own score."""
    negatives, positives = np.sort(negatives), np.sort(positives)
    true, false = (len(x) - np.searchsorted(x, positives) for x in (positives, negatives))
    return float(np.mean(true / (true + false)))


def fpr95(negatives: np.ndarray, positives: np.ndarray) -> float:
    """The share of negatives flagged by the highest threshold that catches 95% of positives."""
    missed = len(positives) - math.ceil(95 * len(positives) / 100)
    return float(np.mean(negatives >= np.partition(positives, missed)[missed]))


def by_score(
    measures: Mapping[str, Measure], negatives: Scores, positives: Scores
) -> dict[str, float]:
    """Each measure's columns: NAME by entropy, and NAME_SCORE by each other score of both sides.

    A score that is 0 throughout, as one network's mutual information is, does not apply.
    """
    suffixes = {
        score: "" if score == "entropy" else f"_{score}"
        for score, values in negatives.items()
        if score in positives and (score == "entropy" or values.any() or positives[score].any())
    }
    return {
        name + suffix: measure(negatives[score], positives[score])
        for name, measure in measures.items()
        for score, suffix in suffixes.items()
    }


def ood_auroc(clean: PerExample, ood: PerExample) -> dict[str, float]:
    return by_score({"ood_auroc": auroc}, clean.uncertainties, ood.uncertainties)


@dataclasses.dataclass(frozen=True)
class OodDetection:
    """An OOD set against the clean one. OOD is positive, except where the name says otherwise."""

    def __call__(self, evidence: ClassifierEvidence) -> dict[str, float]:
        if evidence.clean is None or evidence.outcomes.labels is not None:
            return {}
        measures: dict[str, Measure] = {
            "ood_aupr": aupr,
            "ood_fpr95": fpr95,
            "ood_fpr95_id_positive": lambda known, unknown: fpr95(-unknown, -known),
        }
        return by_score(measures, evidence.clean.uncertainties, evidence.outcomes.uncertainties)


@dataclasses.dataclass(frozen=True)
class ErrorDetection:
    """Wrong predictions, the positives, against right ones. It needs some of each."""

    def __call__(self, evidence: ClassifierEvidence) -> dict[str, float]:
        outcomes = evidence.outcomes
        if outcomes.labels is None or (correct := outcomes.correct).all() or not correct.any():
            return {}
        right, wrong = (
            {score: values[rows] for score, values in outcomes.uncertainties.items()}
            for rows in (correct, ~correct)
        )
        measures = {"error_auroc": auroc, "error_aupr": aupr, "error_fpr95": fpr95}
        return by_score(measures, right, wrong)
