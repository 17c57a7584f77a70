"""Metrics through `shiftbench.score`, from arrays in memory, beside the peers' own functions.

Ours always checks its input and gives the metrics of every row too, on each set that it is given.
A peer computes only what the row names, after one softmax. Both sides use the CPU.
"""

import functools
from collections.abc import Callable
from pathlib import Path

import inputs
import numpy as np
from case import Case, Work, and_tenfold

HEADLINE = "accuracy, ECE, NLL, Brier"
FURTHER_ARRAYS = {
    "ood_detection": ("ood_logits",),
    "conformal": ("val_labels", "val_logits"),
    "referral": ("val_labels", "val_logits"),
}
UNCERTAINTY_CALIBRATION, TU = "uncertainty-calibration", "torch-uncertainty"
PEERS = {
    HEADLINE: {"PyTorch, torchmetrics": "headline", "PyTorch, scikit-learn": "headline_mixed"},
    "ece_equal_mass": {TU: "equal_mass", UNCERTAINTY_CALIBRATION: "equal_mass_of_kumar"},
    "ece_debiased": {UNCERTAINTY_CALIBRATION: "debiased"},
    "ece_classwise": {TU: "classwise"},
    "ece_smooth": {"relplot": "smooth", TU: "smooth_in_torch"},
    "ece_kernel": {},
    "brier_parts": {},
    "aurc": {TU: "aurc"},
    "error_detection": {"torchmetrics": "errors", "scikit-learn": "errors_in_scikit"},
    "ood_detection": {"torchmetrics": "ood", "scikit-learn": "ood_in_scikit"},
    "conformal": {TU: "conformal"},
    "referral": {},
}
"""The functions of peer_metrics.py, by package."""


def read(metric: str, kind: str, file: Path) -> inputs.Arrays:
    with np.load(file) as stored:
        arrays = {x: stored[x] for x in ("labels", "logits", *FURTHER_ARRAYS.get(metric, ()))}
    if kind == "probs":
        arrays["probs"] = inputs.probabilities(arrays.pop("logits"))
    return arrays


def ours(metric: str, kind: str, file: Path) -> Work:
    from shiftbench import score

    further = () if metric == HEADLINE else metric
    return functools.partial(score, metrics=further, **read(metric, kind, file))


def theirs(function: str, metric: str, kind: str, file: Path) -> Work:
    import peer_metrics
    import torch

    tensors = {name: torch.from_numpy(x) for name, x in read(metric, kind, file).items()}
    return functools.partial(getattr(peer_metrics, function), **tensors)


def case(metric: str, classes: int, rows: int, kind: str = "logits") -> Case:
    given: Callable = inputs.with_other_sets if metric in FURTHER_ARRAYS else inputs.predictions
    return Case(
        metric if metric == HEADLINE else f"metric {metric}",
        f"{rows:,} × {classes:,} {kind}",
        functools.partial(ours, metric, kind),
        {x: functools.partial(theirs, f, metric, kind) for x, f in PEERS[metric].items()},
        functools.partial(given, rows, classes),
        budget=2 if metric == HEADLINE else 0.5,
    )


def regression(file: Path) -> Work:
    from shiftbench import score

    return functools.partial(score, **np.load(file))


def regression_case(rows: int) -> Case:
    given = functools.partial(inputs.gaussians, rows)
    return Case("regression metrics", f"{rows:,} Gaussians", regression, given=given)


CASES = [
    *and_tenfold(functools.partial(case, HEADLINE, 10), 10_000),
    *and_tenfold(functools.partial(case, HEADLINE, 1_000), 5_000),
    case(HEADLINE, 37, 200_000),
    case(HEADLINE, 10, 10_000, "probs"),
    case(HEADLINE, 1_000, 50_000, "probs"),
    *(
        each
        for metric in list(PEERS)[1:]
        for each in (
            *and_tenfold(functools.partial(case, metric, 10), 10_000),
            case(metric, 1_000, 5_000),
        )
    ),
    *and_tenfold(regression_case, 10_000),
]
