"""Read a file of predictions. docs/prediction-files.md describes the formats."""

from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from shiftbench.core.errors import InputError, check_choice
from shiftbench.datasets.readers import files
from shiftbench.scoring.inputs import arrays as classifiers
from shiftbench.scoring.inputs import gaussians
from shiftbench.scoring.inputs.raw import MAX_VALUES, RawPredictions, RawSet
from shiftbench.scoring.inputs.tables import COLUMNS, from_table


def from_arrays(arrays: Mapping[str, ArrayLike | None], *, source: str = "") -> RawPredictions:
    """The arrays' names say whether they are a classifier's or a regression's."""
    reader = gaussians if gaussians.are_among(arrays) else classifiers
    return reader.from_arrays(arrays, source=source)


def unlabelled(arrays: Mapping[str, ArrayLike | None]) -> RawSet:
    """Predictions that are only to be calibrated."""
    for name in arrays:
        check_choice("key", name, (*classifiers.KINDS, "mean", "std"))
    if gaussians.are_among(arrays):
        return gaussians.unlabelled(arrays)
    return classifiers.unlabelled(logits=arrays.get("logits"), probs=arrays.get("probs"))


def read_predictions(path: Path) -> RawPredictions:
    """The file's sets, with their structure and labels checked but not their values."""
    suffix, tables = path.suffix.lower(), files.DELIMITED + files.PARQUET
    if suffix == ".npz":
        with files.open_npz(path, max_values=MAX_VALUES) as arrays:
            return from_arrays(arrays, source=str(path))
    if suffix in tables:
        return from_table(files.read_table(path, expected=COLUMNS, max_values=MAX_VALUES))
    raise InputError(f"{path} is not a file of predictions: give .npz, {', '.join(tables)}.")
