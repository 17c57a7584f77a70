"""Other forms of probabilities and logits, brought to a fraction or a logit for each class."""

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.methods.predictions.shares import without_noise


def sum_tolerance(classes: int) -> float:
    """How far from 1 a row of probabilities may sum. It allows for three decimals."""
    return min(0.25, 0.0005 * classes + 0.01)


def sums_to(total: float, values: np.ndarray) -> bool:
    """Whether most of the rows [N, K] do, judging by a few."""
    sums = values[:: max(1, len(values) // 16)].astype(np.float64).sum(axis=1)
    return bool(np.mean(np.abs(sums / total - 1) <= sum_tolerance(values.shape[1])) > 0.5)


def fractions(values: np.ndarray, percent: bool, where: str) -> tuple[np.ndarray, list[str]]:
    """Probabilities [..., K], with a note if they proved to be percentages."""
    if percent:
        return values.astype(np.float64) / 100, []
    if values.shape[-1] > 1 and sums_to(100, values[0] if values.ndim == 3 else values):
        note = f"{where}the probabilities sum to 100, and were read as percentages."
        return values.astype(np.float64) / 100, [note]
    return values, []


def both_classes(values: np.ndarray, kind: str, what: str) -> np.ndarray:
    """A binary model's probability or logit [..., 1] as [..., 2], of which it is the second."""
    if kind == "logits":
        return np.concatenate([np.zeros_like(values), values], axis=-1)
    given, values = values, values.astype(np.float64)
    if (outside := (values < 0) | (values > 1)).any():
        raise InputError(
            f"{what} holds {values[outside][0]:g}, which is no probability. "
            "For percentages give --percent, and for logits --logits."
        )
    # Both steps are there so that 1 − 0.7 ties with 0.3.
    if given.dtype == np.float32:
        short = values.round(4)
        values = np.where(short.astype(np.float32) == given, short, values)
    return without_noise(np.concatenate([1 - values, values], axis=-1))
