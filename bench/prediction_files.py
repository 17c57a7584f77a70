"""Read a file of predictions. docs/prediction-files.md describes the formats."""

from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from shiftbench import given_arrays, given_gaussians
from shiftbench.datasets import files
from shiftbench.datasets.errors import InputError, check_choice
from shiftbench.given import MOST_VALUES, Given, GivenSet
from shiftbench.given_tables import COLUMNS, from_table


def from_arrays(arrays: Mapping[str, ArrayLike | None], *, source: str = "") -> Given:
    """The arrays' names say whether they are a classifier's or a regression's."""
    reader = given_gaussians if given_gaussians.are_among(arrays) else given_arrays
    return reader.from_arrays(arrays, source=source)


def unlabelled(arrays: Mapping[str, ArrayLike | None]) -> GivenSet:
    """Predictions that are only to be calibrated."""
    for name in arrays:
        check_choice("key", name, (*given_arrays.KINDS, "mean", "std"))
    if given_gaussians.are_among(arrays):
        return given_gaussians.unlabelled(arrays)
    return given_arrays.unlabelled(logits=arrays.get("logits"), probs=arrays.get("probs"))


def read_predictions(path: Path) -> Given:
    """The file's sets, with their structure and labels checked but not their values."""
    suffix, tables = path.suffix.lower(), files.DELIMITED + files.PARQUET
    if suffix == ".npz":
        with files.open_npz(path, most_values=MOST_VALUES) as arrays:
            return from_arrays(arrays, source=str(path))
    if suffix in tables:
        return from_table(files.read_table(path, expected=COLUMNS, most_values=MOST_VALUES))
    raise InputError(f"{path} is not a file of predictions: give .npz, {', '.join(tables)}.")
