"""Read a file of predictions. docs/prediction-files.md describes the formats."""

from pathlib import Path

from shiftbench.datasets import files
from shiftbench.datasets.errors import InputError
from shiftbench.given import MOST_VALUES, Given
from shiftbench.given_arrays import from_arrays
from shiftbench.given_tables import COLUMNS, from_table

__all__ = ["from_arrays", "read_predictions"]


def read_predictions(path: Path) -> Given:
    """The file's sets, with their structure and labels checked but not their values."""
    suffix, tables = path.suffix.lower(), files.DELIMITED + files.PARQUET
    if suffix == ".npz":
        with files.open_npz(path, most_values=MOST_VALUES) as arrays:
            return from_arrays(arrays, source=str(path))
    if suffix in tables:
        return from_table(files.read_table(path, expected=COLUMNS, most_values=MOST_VALUES))
    raise InputError(f"{path} is not a file of predictions: give .npz, {', '.join(tables)}.")
