"""From a run's predictions to its rows: calibrate, measure, and keep what happened per example."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from shiftbench.methods.calibration.calibrator import Calibrator, calibrated, fitted_scalars
from shiftbench.methods.prediction import Prediction
from shiftbench.metrics.outcomes import outcomes
from shiftbench.metrics.summary import ood_detection, summarise
from shiftbench.store import Row, RunFolder


@dataclasses.dataclass(frozen=True)
class Predicted:
    """A test set's uncalibrated prediction. `about` holds the row's columns that are no metrics."""

    key: str
    about: dict[str, Any]
    prediction: Prediction
    labels: np.ndarray | None


def measure(
    folder: RunFolder,
    calibrator: Calibrator,
    validation: Predicted,
    clean: Predicted,
    wanted: Iterable[Predicted],
) -> Iterator[Row]:
    """A row for each wanted set, one set in memory at a time. Unlabelled sets are OOD."""
    assert validation.labels is not None
    fitted = calibrator.fit(validation.prediction, validation.labels)
    on_validation = outcomes(calibrated(fitted, validation.prediction), validation.labels)
    common = fitted_scalars(fitted) | {"val_nll": summarise(on_validation)["nll"]}
    log_probs, scores = validation.prediction
    folder.put_examples(
        "validation", {"labels": validation.labels, "log_probs": log_probs, **scores}
    )

    known = outcomes(calibrated(fitted, clean.prediction), clean.labels)
    for item in wanted:
        result = outcomes(calibrated(fitted, item.prediction), item.labels)
        metrics = summarise(result) | (ood_detection(known, result) if item.labels is None else {})
        folder.put_examples(item.key, result.arrays())
        yield (
            {"test_set": item.key, "examples": len(result.predicted)}
            | metrics
            | item.about
            | common
        )
