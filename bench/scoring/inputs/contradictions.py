"""Refuse a reading of the columns that their own values contradict."""

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.scoring.inputs.classes import Match
from shiftbench.scoring.inputs.names import shown


def check_labels(values: np.ndarray, labels: np.ndarray, match: Match, where: str) -> None:
    """Where names did not settle the match, no class of `values` [N, K] may be far below chance."""
    if match.how and _below_chance(values.argmax(axis=1), labels):
        raise InputError(
            f"{where}{match.how}, but then the model does far worse than chance. "
            "List the columns' labels in order with --classes."
        )


def check_predicted(
    values: np.ndarray, predicted: np.ndarray, match: Match, name: str, where: str
) -> list[str]:
    """Compare the model's own `predicted` indices [N] with its `values` [N, K], and give notes.

    They may differ, as under another threshold than one half, but not by a swap of classes.
    """
    if predicted.min() < 0:
        return []
    is_top = values[np.arange(len(values)), predicted] >= values.max(axis=1)
    if is_top.all() or np.isnan(values).any():
        return []
    top = np.where(is_top, predicted, values.argmax(axis=1))
    pairs = len(np.unique(top * values.shape[1] + predicted))
    renamed = 1 < pairs == len(np.unique(top)) == len(np.unique(predicted))
    cause = f"{where}'{name}' is not the likeliest class in {np.sum(~is_top):,} rows"
    if renamed or _below_chance(top, predicted):
        raise InputError(
            f"{cause}, if the classes are {shown(match.classes)}. List the columns' labels in "
            f"order with --classes, or leave '{name}' out with --ignore."
        )
    return [f"{cause}. The likeliest class is scored."]


def check_not_confidence(probs: np.ndarray, predicted: np.ndarray, name: str, where: str) -> None:
    """A binary model's probability [N] of class 1 is lower where it predicts 0."""
    low, high = probs[predicted == 0], probs[predicted == 1]
    if low.size and high.size and probs.min() >= 0.5 and low.max() > high.min():
        raise InputError(
            f"{where}'{name}' is at least 0.5 whichever class is predicted, so it is not one "
            f"class's probability. If it is the predicted class's, give --confidence {name}."
        )


def check_confidence(
    confidence: np.ndarray, labels: np.ndarray, predicted: np.ndarray, name: str, where: str
) -> None:
    """Of two classes, the predicted one has a probability of at least one half."""
    if not (confidence < 0.5).any() or len(np.union1d(labels[labels >= 0], predicted)) != 2:
        return
    for each in np.unique(predicted):
        own, others = confidence[predicted == each], confidence[predicted != each]
        if len(own) > 1 and np.median(own) < 0.5 and own.max() <= others.min(initial=np.inf):
            raise InputError(
                f"{where}'{name}' is low wherever one of the two classes is predicted, so it is "
                "the other class's probability, not the confidence in the prediction. "
                f"Give --probs {name}."
            )


def _below_chance(top: np.ndarray, named: np.ndarray) -> bool:
    """Whether some class is both `top` and `named` far less often than if they were unrelated.

    Far is three standard deviations, or four among many classes, where one may stray by chance.
    """
    rows, count = len(top), max(top.max(), named.max()) + 1
    p, q, both = (np.bincount(x, minlength=count) / rows for x in (top, named, top[top == named]))
    return bool(
        (
            p * q - both
            > (3 if count <= 5 else 4) * np.sqrt(p * (1 - p) * q * (1 - q) / rows) + 1e-9
        ).any()
    )
