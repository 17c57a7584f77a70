"""What happened on each example: all that most metrics, figures and resampling need."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from shiftbench.methods.predictions.categorical import Prediction, entropy, row_dot


@dataclasses.dataclass(frozen=True)
class Outcomes:
    """Arrays [N]. An OOD set has no labels, and top-label input no `nll`, `brier` or scores.

    `doubt` is 1 − confidence, summed from the other classes so that it keeps the order of
    confidences that round to 1.
    """

    predicted: np.ndarray
    doubt: np.ndarray
    scores: dict[str, np.ndarray]
    labels: np.ndarray | None = None
    nll: np.ndarray | None = None
    brier: np.ndarray | None = None

    @property
    def confidence(self) -> np.ndarray:
        return 1 - self.doubt.astype(np.float64)

    @property
    def correct(self) -> np.ndarray:
        return self.predicted == self.labels

    @property
    def uncertainties(self) -> dict[str, np.ndarray]:
        """Each score, with higher less sure; `confidence` stands for the doubt."""
        return {"confidence": self.doubt, **self.scores}

    def arrays(self) -> dict[str, np.ndarray]:
        named = {**vars(self), **self.scores}
        return {name: value for name, value in named.items() if isinstance(value, np.ndarray)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Outcomes":
        fields = {field.name for field in dataclasses.fields(cls)}
        scores = {name: value for name, value in arrays.items() if name not in fields}
        return cls(scores=scores, **{name: arrays[name] for name in fields & arrays.keys()})

    @classmethod
    def join(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        if len(parts) == 1:
            return parts[0]
        each = [part.arrays() for part in parts]
        return cls.from_arrays({name: np.concatenate([x[name] for x in each]) for name in each[0]})


def outcomes(prediction: Prediction, labels: np.ndarray | None) -> Outcomes:
    """Unclipped. A tie for the top class goes to the lowest index.

    `brier` is the squared distance to the one-hot label, summed over classes, so in [0, 2].
    """
    log_probs = prediction.log_probs
    probs = np.exp(log_probs)
    scores = {"entropy": entropy(probs, log_probs), **prediction.scores}
    predicted = _top_class(log_probs)
    rows = np.arange(len(probs))
    probs[rows, predicted] = 0
    doubt = probs.sum(axis=1)
    if labels is None:
        return Outcomes(predicted, doubt, scores)
    nll = np.abs(log_probs[rows, labels])
    # Written around the top class, so that nothing cancels where that is right and near 1.
    miss = np.where(predicted == labels, doubt**2, (1 - doubt) ** 2 + 1 - 2 * np.exp(-nll))
    return Outcomes(predicted, doubt, scores, labels, nll, row_dot(probs, probs) + miss)


def _top_class(values: np.ndarray) -> np.ndarray:
    """`argmax(axis=1)`, which NumPy takes row by row, and slowly, where rows are not contiguous."""
    classes = values.shape[1]
    if values.flags.c_contiguous or classes > 255:
        return values.argmax(axis=1)
    ranks = np.arange(classes, 0, -1, dtype=np.uint8)
    is_top = (values == values.max(axis=1, keepdims=True)).view(np.uint8)
    return classes - (is_top * ranks).max(axis=1).astype(np.intp)
