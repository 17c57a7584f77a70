"""Metrics for predictions that any model made. Nothing here imports JAX."""

import numpy as np
from numpy.typing import ArrayLike

from shiftbench import catalog
from shiftbench.datasets.errors import InputError
from shiftbench.methods.calibration.calibrator import Fitted
from shiftbench.methods.prediction import Prediction, Samples
from shiftbench.metrics.outcomes import outcomes
from shiftbench.metrics.summary import ood_detection, summarise


def score(
    *,
    labels: ArrayLike,
    logits: ArrayLike | None = None,
    probs: ArrayLike | None = None,
    ood_logits: ArrayLike | None = None,
    ood_probs: ArrayLike | None = None,
) -> dict[str, float]:
    """Score `logits` or `probs`, [N, K] or [S, N, K] for S members, against `labels` [N].

    Predictions for OOD inputs add `ood_auroc`.
    """
    prediction = _prediction(logits, probs)
    known = outcomes(prediction, _labels(labels, prediction))
    metrics = summarise(known)
    if ood_logits is not None or ood_probs is not None:
        metrics |= ood_detection(known, outcomes(_prediction(ood_logits, ood_probs), None))
    return metrics


def calibrate(
    name: str, *, labels: ArrayLike, logits: ArrayLike | None = None, probs: ArrayLike | None = None
) -> Fitted:
    """Fit a calibrator on validation predictions, shaped as for `score`."""
    prediction = _prediction(logits, probs)
    return catalog.built_in("calibrator", name).fit(prediction, _labels(labels, prediction))


def _prediction(logits: ArrayLike | None, probs: ArrayLike | None) -> Prediction:
    if (logits is None) == (probs is None):
        raise InputError("Give either logits or probs.")
    name = "logits" if probs is None else "probs"
    values = np.asarray(logits if probs is None else probs, np.float64)
    if values.ndim not in (2, 3) or values.size == 0 or values.shape[-1] < 2:
        raise InputError(f"{name} must be [N, K] or [S, N, K] with K ≥ 2; got {values.shape}.")
    values = values.reshape(-1, *values.shape[-2:])
    _refuse(np.isnan(values).any(axis=2), f"{name} hold NaN")
    if probs is not None:
        _refuse((values < 0).any(axis=2), "probs are negative")
        rounding = min(0.1, 0.001 * values.shape[2])
        _refuse(np.abs(values.sum(axis=2) - 1) > rounding, "probs do not sum to 1")
        with np.errstate(divide="ignore"):
            values = np.log(values)
    _refuse(np.isinf(values.max(axis=2)), "logits hold +inf, or only -inf,")
    return Samples(values).pool()


def _labels(labels: ArrayLike, prediction: Prediction) -> np.ndarray:
    labels = np.asarray(labels)
    count, classes = prediction.log_probs.shape
    if labels.shape != (count,):
        raise InputError(f"{count} rows of predictions need {count} labels; got {labels.shape}.")
    _refuse(~np.isin(labels, np.arange(classes))[None], f"The label is not from 0 to {classes - 1}")
    return labels.astype(np.intp)


def _refuse(faulty: np.ndarray | np.bool_, fault: str) -> None:
    rows = np.flatnonzero(faulty.any(axis=0))
    if len(rows):
        raise InputError(f"{fault} in row {rows[0]} ({len(rows)} in all, counting from 0).")
