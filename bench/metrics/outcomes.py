"""What happened on each example: all that most metrics, figures and resampling need."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from shiftbench.methods.prediction import Prediction, entropy, row_dot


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
    rows, predicted = np.arange(len(probs)), log_probs.argmax(axis=1)
    probs[rows, predicted] = 0
    unlabelled = Outcomes(predicted, probs.sum(axis=1), scores)
    if labels is None:
        return unlabelled
    nll = np.abs(log_probs[rows, labels], dtype=np.float64)
    brier = row_dot(probs, probs) + unlabelled.confidence**2 + 1 - 2 * np.exp(-nll)
    return dataclasses.replace(unlabelled, labels=labels, nll=nll, brier=brier.clip(min=0))
