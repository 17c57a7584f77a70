"""The metrics of a row of results. One that does not apply is left out."""

import functools

import numpy as np

from shiftbench.methods.predictions.categorical import POOLED_SCORES
from shiftbench.metrics import calibration, detection
from shiftbench.metrics.outcomes import Outcomes
from shiftbench.metrics.regression import PERCENTS, Residuals

HEADLINE = (
    "accuracy",
    "nll",
    "brier",
    "ece",
    "mce",
    "entropy",
    "mutual_information",
    "confidence",
    "expected_entropy",
    "ood_auroc",
    "auc",
)
RESERVED = POOLED_SCORES | {
    *HEADLINE,
    *("ece_floor", "infinite_nll_rows", "rmse", "crps", "quantile_error", "val_nll"),
    *(f"{name}_{percent}" for name in ("coverage", "width") for percent in PERCENTS),
    *("run", "dataset", "network", "method", "calibrator", "variant", "seed", "renew"),
    *("shift", "severity", "amount", "unit", "suite", "examples", "inputs", "test_set"),
    *("parameters", "passes", "train_seconds", "predict_seconds", "device"),
    *("settings", "data", "code", "command", "time", "stamp", "measured", "metric_info"),
    *("log_probs", "moments", "predicted", "doubt", "scores", "labels", "std"),
}
"""The columns and stored arrays that a user's score, fitted value or metric must not replace."""


@functools.singledispatch
def summarise(outcomes: Outcomes) -> dict[str, float]:
    """`infinite_nll_rows` appears where labels were given probability 0."""
    metrics = {}
    confidence = outcomes.confidence
    if outcomes.labels is not None:
        correct = outcomes.correct
        metrics["accuracy"] = _mean(correct)
        if outcomes.nll is not None and outcomes.brier is not None:
            metrics |= {"nll": _mean(outcomes.nll), "brier": _mean(outcomes.brier)}
            if np.isinf(metrics["nll"]):
                metrics["infinite_nll_rows"] = int(np.isinf(outcomes.nll).sum())
        bins = calibration.equal_width(confidence, correct)
        metrics |= {"ece": calibration.ece(bins), "mce": calibration.mce(bins)}
        metrics["ece_floor"] = calibration.ece_floor(bins, len(correct))
    per_example = {"confidence": confidence, **outcomes.scores}
    return metrics | {name: _mean(values) for name, values in per_example.items()}


summarise.register(Residuals, Residuals.summary)


def ood_detection(known: Outcomes, unknown: Outcomes) -> dict[str, float]:
    """AUROC with OOD as positive: `ood_auroc` by entropy, and `ood_auroc_SCORE` by each other.

    A score that is 0 throughout, as one network's mutual information is, does not apply.
    """
    return detection.by_score(
        {"ood_auroc": detection.auroc}, known.uncertainties, unknown.uncertainties
    )


def _mean(values: np.ndarray) -> float:
    return float(values.mean(dtype=np.float64))
