"""The Brier score per class, Murphy's decomposition of it, and its skill score."""

import dataclasses

import numpy as np
from scipy import sparse

from shiftbench.methods.predictions.categorical import Prediction
from shiftbench.metrics.evidence import ClassifierEvidence


@dataclasses.dataclass(frozen=True)
class BrierParts:
    """Examples are grouped by predicted class, as in Ovadia et al. (2019).

    The parts are summed over classes, like `brier`. It equals uncertainty − resolution +
    reliability exactly only where a group's predictions are all the same. The skill is left out
    where all labels are the same, since their frequencies then score 0.
    """

    def __call__(self, evidence: ClassifierEvidence) -> dict[str, float]:
        outcomes, predictions = evidence.outcomes, evidence.predictions
        if predictions is None or outcomes.labels is None or outcomes.brier is None:
            return {}
        count, classes = predictions.count, predictions.classes
        predicted, labels = outcomes.predicted, outcomes.labels.astype(np.intp)
        sizes = np.bincount(predicted, minlength=classes)
        # Row g holds the label frequencies among the examples predicted as g.
        observed = sparse.csr_array((1 / sizes[predicted], (predicted, labels)), (classes, classes))

        def squared_distance(prediction: Prediction, _: np.ndarray | None) -> float:
            gaps = np.exp(prediction.log_probs, dtype=np.float64)
            gaps -= observed[prediction.log_probs.argmax(axis=1)].toarray()
            return float(np.square(gaps).sum())

        brier = float(outcomes.brier.mean(dtype=np.float64))
        uncertainty = float(1 - np.square(np.bincount(labels) / count).sum())
        within_groups = float(1 - sizes @ observed.power(2).sum(axis=1) / count)
        parts = {
            "brier_per_class": brier / classes,
            "brier_reliability": sum(predictions.map(squared_distance)) / count,
            "brier_resolution": max(uncertainty - within_groups, 0.0),
            "brier_uncertainty": uncertainty,
        }
        return parts | ({"brier_skill": 1 - brier / uncertainty} if uncertainty > 0 else {})
