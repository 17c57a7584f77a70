"""Read a file of predictions. docs/prediction-files.md describes the formats."""

from pathlib import Path

from shiftbench.core.errors import InputError
from shiftbench.datasets.readers import files
from shiftbench.scoring.inputs.arrays import from_arrays
from shiftbench.scoring.inputs.raw import MAX_VALUES, RawPredictions
from shiftbench.scoring.inputs.tables import COLUMNS, from_table


def read_predictions(path: Path) -> RawPredictions:
    """The file's sets, with their structure and labels checked but not their values."""
    suffix, tables = path.suffix.lower(), files.TABLES
    if suffix == ".npz":
        with files.open_npz(path, max_values=MAX_VALUES) as arrays:
            return from_arrays(arrays, source=str(path))
    if files.is_table(path):
        return from_table(files.read_table(path, expected=COLUMNS, max_values=MAX_VALUES))
    raise InputError(f"{path} is not a file of predictions: give .npz, {', '.join(tables)}.")
