"""What happened on each example: all that most metrics, figures and resampling need."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from shiftbench.methods.predictions.categorical import Prediction, entropy, row_dot
from shiftbench.methods.predictions.shares import without_noise
from shiftbench.metrics import calibration

SMALL_DOUBT = 1e-6


@dataclasses.dataclass(frozen=True)
class Outcomes:
    """Arrays [N]. An OOD set has no labels, and top-label input no `nll`, `brier` or scores.

    `doubt` is 1 − confidence, so equal confidences stay tied. Where that is imprecise it is summed
    from the other classes, which keeps the order of confidences that round to 1.
    """

    predicted: np.ndarray
    doubt: np.ndarray
    scores: dict[str, np.ndarray]
    labels: np.ndarray | None = None
    nll: np.ndarray | None = None
    brier: np.ndarray | None = None

    @classmethod
    def of(cls, prediction: Prediction, labels: np.ndarray | None) -> "Outcomes":
        """Nothing is clipped. A tie for the top class goes to the lowest index.

        `brier` is the squared distance to the one-hot label, summed over classes, so in [0, 2].
        """
        log_probs = prediction.log_probs
        probs = np.exp(log_probs)
        scores = {"entropy": without_noise(entropy(probs, log_probs)), **prediction.scores}
        predicted = _top_class(log_probs)
        rows = np.arange(len(probs))
        rest = 1 - probs.max(axis=1) if probs.dtype == np.float64 else None
        probs[rows, predicted] = 0
        doubt = probs.sum(axis=1)
        if rest is not None:
            doubt = np.where(rest > SMALL_DOUBT, rest, np.minimum(doubt, SMALL_DOUBT))
        if labels is None:
            return cls(predicted, doubt, scores)
        nll = np.abs(log_probs[rows, labels])
        # Written around the top class, so that nothing cancels where it is right and near 1.
        miss = np.where(predicted == labels, doubt**2, (1 - doubt) ** 2 + 1 - 2 * np.exp(-nll))
        return cls(predicted, doubt, scores, labels, nll, row_dot(probs, probs) + miss)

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

    def summary(self) -> dict[str, float]:
        """`infinite_nll_rows` appears where labels were given probability 0."""
        metrics = {}
        confidence = self.confidence
        if self.labels is not None:
            correct = self.correct
            metrics["accuracy"] = _mean(correct)
            if self.nll is not None and self.brier is not None:
                metrics |= {"nll": _mean(self.nll), "brier": _mean(self.brier)}
                if np.isinf(metrics["nll"]):
                    metrics["infinite_nll_rows"] = int(np.isinf(self.nll).sum())
            bins = calibration.equal_width(confidence, correct)
            metrics |= {"ece": calibration.ece(bins), "mce": calibration.mce(bins)}
            metrics["ece_floor"] = calibration.ece_floor(bins, len(correct))
        scores = {"confidence": confidence, **self.scores}
        return metrics | {name: _mean(values) for name, values in scores.items()}

    def arrays(self) -> dict[str, np.ndarray]:
        named = {**vars(self), **self.scores}
        return {name: value for name, value in named.items() if isinstance(value, np.ndarray)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Outcomes":
        fields = {field.name for field in dataclasses.fields(cls)}
        scores = {name: value for name, value in arrays.items() if name not in fields}
        return cls(scores=scores, **{name: arrays[name] for name in fields & arrays.keys()})


def _mean(values: np.ndarray) -> float:
    return float(values.mean(dtype=np.float64))


def _top_class(values: np.ndarray) -> np.ndarray:
    """`argmax(axis=1)`, but faster than NumPy's where rows are not contiguous."""
    classes = values.shape[1]
    if values.flags.c_contiguous or classes > 255:
        return values.argmax(axis=1)
    ranks = np.arange(classes, 0, -1, dtype=np.uint8)
    is_top = (values == values.max(axis=1, keepdims=True)).view(np.uint8)
    return classes - (is_top * ranks).max(axis=1).astype(np.intp)
