"""The most confident mistakes on a test set, kept as pictures so that figures need no data."""

import numpy as np

from shiftbench.datasets.images import convert
from shiftbench.metrics.outcomes import Outcomes
from shiftbench.store.runs import RunFolder

COUNT, MAX_SIDE = 8, 96


def stored_as(test_set: str) -> str:
    """The name of a test set's pictures among the run's per-example files."""
    return f"mistakes-{test_set}"


def keep(folder: RunFolder, test_set: str, inputs: np.ndarray, classes: tuple[str, ...]) -> None:
    """Store up to 8 of `inputs` [N, H, W, C], the most confident first, within 96 × 96."""
    if folder.examples_file(stored_as(test_set)).exists():
        return
    seen = Outcomes.from_arrays(folder.examples(test_set))
    assert seen.labels is not None
    wrong = np.flatnonzero(~seen.correct)
    ids = wrong[np.argsort(seen.doubt[wrong], kind="stable")[:COUNT]]
    *sides, channels = inputs.shape[1:]
    scale = min(1, MAX_SIDE / max(sides))
    shape = (*(max(1, round(side * scale)) for side in sides), channels)
    pictures = np.array([convert.matched(inputs[index], shape) for index in ids], np.uint8)
    arrays: dict[str, np.ndarray] = {
        "ids": ids,
        "images": pictures.reshape(len(ids), *shape),
        "doubt": seen.doubt[ids],
        "label": np.array([classes[index] for index in seen.labels[ids]], str),
        "predicted": np.array([classes[index] for index in seen.predicted[ids]], str),
    }
    folder.put_examples(stored_as(test_set), arrays)
