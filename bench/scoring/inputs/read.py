"""Read predictions from files, a DataFrame or arrays. docs/prediction-files.md has the forms."""

import dataclasses
import re
import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from shiftbench.core.errors import InputError, check_choice
from shiftbench.datasets.readers import files
from shiftbench.datasets.readers.table import Dialect
from shiftbench.scoring.inputs.arrays import UNSAID, from_arrays
from shiftbench.scoring.inputs.names import ALIASES, PER_CLASS, Names, listed
from shiftbench.scoring.inputs.raw import MAX_VALUES, RawPredictions
from shiftbench.scoring.inputs.tables import from_table

DIALECT = ("encoding", "decimal", "quotes", "sheet", "missing")
CODES = ("label", "pred", "member", "example")


def read_predictions(
    path: Path, names: Names = UNSAID, dialect: Dialect = files.UNSAID
) -> RawPredictions:
    """The file's sets, with their structure and labels checked but not their values."""
    if path.suffix.lower() == ".npz":
        with files.open_npz(path, max_values=MAX_VALUES) as arrays:
            return from_arrays(arrays, names, source=str(path))
    if files.is_table(path):
        table = files.read_table(
            path,
            expected=re.compile(f"{names.pattern(ALIASES)}|{PER_CLASS.pattern}", re.IGNORECASE),
            codes=re.compile(names.pattern(CODES), re.IGNORECASE),
            max_values=MAX_VALUES,
            dialect=dialect,
        )
        return from_table(table, names)
    raise InputError(
        f"{path} is not a file of predictions: give .npz, {', '.join(files.TABLES)}, "
        "or .npy files alone, such as probs.npy labels.npy."
    )


def inputs_among(paths: Sequence[Path]) -> list[list[Path]]:
    """Each file is an input of its own, but .npy files are one together."""
    together = all(path.suffix.lower() == ".npy" for path in paths)
    return [list(paths)] if together else [[path] for path in paths]


def read_files(paths: Sequence[Path], keywords: Mapping[str, Any]) -> RawPredictions:
    """One of `inputs_among`. `keywords` hold those of `Names` and `Dialect`, and maybe others."""
    if paths[0].suffix.lower() != ".npy":
        return read_predictions(paths[0], Names.of(keywords), _dialect(keywords))
    keys = {str(path): path.stem.removeprefix("test_") for path in paths}
    if len(set(keys.values())) < len(paths):
        raise InputError(f"{', '.join(keys)} must be the differently named arrays of one model.")
    spelt = keys | {path.stem: keys[str(path)] for path in paths}
    names = Names.of({x: spelt.get(y, y) if isinstance(y, str) else y for x, y in keywords.items()})
    arrays = {keys[str(path)]: files.read_npy(path, max_values=MAX_VALUES) for path in paths}
    return from_arrays(arrays, names, source=", ".join(keys), strict=True)


def read_call(source: Any, keywords: Mapping[str, Any]) -> RawPredictions:
    """What a Python function was given. Notes on how it was read become warnings."""
    if source is None:
        if not keywords:
            raise InputError("Give a file, a DataFrame, or labels= with logits= or probs=.")
        settings = {x: keywords.get(x) for x in ("classes", "percent")}
        arrays = {x: value for x, value in keywords.items() if x not in settings}
        raw = from_arrays(arrays, Names.of(settings))
    else:
        raw = _read_source(source, keywords)
    for note in raw.notes:
        warnings.warn(note, stacklevel=3)
    return raw


def _read_source(source: Any, keywords: Mapping[str, Any]) -> RawPredictions:
    valid = [*(field.name for field in dataclasses.fields(Names)), *DIALECT]
    for keyword in keywords:
        check_choice("keyword for a file or DataFrame", keyword, valid)
    if hasattr(source, "columns") and hasattr(source, "iloc"):
        table = files.as_table(source, Path("DataFrame"), _dialect(keywords))
        return from_table(table, Names.of(keywords))
    paths = source if isinstance(source, list | tuple) else [source]
    if paths and all(isinstance(path, str | PathLike) for path in paths):
        first, *others = inputs_among([Path(path) for path in paths])
        if not others:
            return read_files(first, keywords)
    raise InputError(
        "Give one file, a list of .npy files or a pandas DataFrame. "
        "Arrays go by keyword, as labels= with logits= or probs=."
    )


def _dialect(keywords: Mapping[str, Any]) -> Dialect:
    given = {x: keywords[x] for x in DIALECT if keywords.get(x) is not None}
    return Dialect(missing=listed(given.pop("missing", ())), **given)
