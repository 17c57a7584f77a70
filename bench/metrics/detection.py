"""How well a score tells positives (OOD inputs) from negatives."""

import numpy as np


def auroc(negatives: np.ndarray, positives: np.ndarray) -> float:
    """The chance that a positive scores higher than a negative; ties count one half."""
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, side="left")
    up_to = np.searchsorted(ordered, positives, side="right")
    return float((below.sum() + up_to.sum()) / (2 * len(negatives) * len(positives)))
