"""What happened on each example: all that metrics, figures and resampling need."""

import dataclasses

import numpy as np

from shiftbench.methods.prediction import Prediction, entropy


@dataclasses.dataclass(frozen=True)
class Outcomes:
    """Arrays [N]. Those that need labels are None for an OOD set."""

    predicted: np.ndarray
    confidence: np.ndarray
    scores: dict[str, np.ndarray]
    labels: np.ndarray | None = None
    nll: np.ndarray | None = None
    brier: np.ndarray | None = None

    def arrays(self) -> dict[str, np.ndarray]:
        named = {**vars(self), **self.scores}
        return {name: value for name, value in named.items() if isinstance(value, np.ndarray)}


def outcomes(prediction: Prediction, labels: np.ndarray | None) -> Outcomes:
    """In float64 and unclipped. A tie for the top class goes to the lowest index.

    `brier` is the squared distance to the one-hot label, summed over classes, so in [0, 2].
    """
    log_probs = prediction.log_probs.astype(np.float64)
    probs = np.exp(log_probs)
    rows = np.arange(len(probs))
    predicted = log_probs.argmax(axis=1)
    scores = {"entropy": entropy(log_probs), **prediction.scores}
    unlabelled = Outcomes(predicted, probs[rows, predicted], scores)
    if labels is None:
        return unlabelled
    probs[rows, labels] -= 1
    nll, brier = np.abs(log_probs[rows, labels]), np.square(probs).sum(axis=1)
    return dataclasses.replace(unlabelled, labels=labels, nll=nll, brier=brier)
