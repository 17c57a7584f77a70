"""A fitted calibrator as users keep it: apply it to new predictions, save it, load it."""

import dataclasses
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shiftbench.core import atomic
from shiftbench.core.errors import InputError
from shiftbench.core.problems import check_suits
from shiftbench.methods.calibration.calibrator import Calibrator, Fitted
from shiftbench.methods.predictions.distribution import Distribution
from shiftbench.scoring.inputs.arrays import unlabelled
from shiftbench.scoring.inputs.read import read_call
from shiftbench.scoring.inputs.validate import checked
from shiftbench.scoring.scorer import named


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Fitted on `classes` classes of `logits` or `probs`. Fitted values show as attributes."""

    fitted: Fitted
    kind: str
    classes: int

    def __call__(self, **arrays: ArrayLike | None) -> np.ndarray:
        """Calibrated probabilities [N, K], for `logits` or `probs` [N, K] or [S, N, K].

        In regression, the calibrated mean and std [2, N], for `mean` and `std` [N] or [S, N].
        """
        raw = unlabelled(arrays)
        if (raw.kind, raw.values.shape[2]) != (self.kind, self.classes):
            raise InputError(
                f"This calibrator was fitted on {self.kind} of {self.classes} classes; "
                f"got {raw.kind} of {raw.values.shape[2]}."
                if "gaussian" not in (raw.kind, self.kind)
                else "One of this calibrator and these predictions is for regression, one is not."
            )
        predictions = checked(raw)

        def block(rows: slice) -> Distribution:
            prediction = predictions.block(rows)
            return type(prediction)(prediction.calibrated(self.fitted), {})

        return dataclasses.replace(predictions, block=block).whole().as_output()

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("fitted"), name)

    def save(self, file: str | PathLike[str]) -> None:
        """An .npz of plain arrays, which every later release reads."""
        from shiftbench.methods.calibration import saving

        arrays, fitted = saving.to_arrays(self.fitted)
        about = {"calibrator": fitted, "kind": self.kind, "classes": self.classes}
        atomic.write_arrays(Path(file), arrays, about)


def calibrate(name: str | Calibrator, file: Any = None, **keywords: Any) -> Calibration:
    """Fit a calibrator on validation predictions, shaped as for `score`.

    Give `labels` with `logits` or `probs`, or `targets` with `mean` and `std`; or a file or
    DataFrame that holds one set.
    """
    read, calibrator = read_call(file, keywords), named("calibrator", name)
    raw, *others = read.sets
    if others or read.validation or raw.kind == "confidence":
        raise InputError("Give one set: labels with logits or probs, or targets, mean and std.")
    check_suits(f"The calibrator {name}", calibrator, read.problem)
    fitted = calibrator.fit(checked(raw).whole(), raw.labels)
    return Calibration(fitted, raw.kind, raw.values.shape[2])


def load_calibrator(file: str | PathLike[str]) -> Calibration:
    """Read what `Calibration.save` wrote. No code from the file is run."""
    from shiftbench.methods.calibration import saving

    other_file = InputError(f"{file} is not a saved calibrator.")
    try:
        arrays, about = atomic.read_arrays(Path(file))
    except InputError as error:
        if isinstance(error.__cause__, KeyError):  # A sound .npz, but without our header.
            raise other_file from None
        raise
    if about.keys() != {"calibrator", "kind", "classes"}:
        raise other_file
    fitted = saving.from_arrays(arrays, about["calibrator"])
    return Calibration(fitted, about["kind"], about["classes"])
