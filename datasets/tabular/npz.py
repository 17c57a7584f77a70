"""Rows in an .npz file: numbers [N, F], with optional `feature_names`, or texts [N]."""

import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.datasets.images import npz
from shiftbench.datasets.readers.files import as_table, open_npz
from shiftbench.datasets.readers.table import Dialect, Table
from shiftbench.datasets.tabular.reading import MAX_VALUES, Rows


def holds_rows(path: Path) -> bool:
    """Whether the training inputs have too few axes for images."""
    with open_npz(path, max_values=MAX_VALUES) as arrays:
        return len(arrays.shape(npz.pairs(path, arrays)["train"][0])) in (1, 2)


def read_rows(path: Path, dialect: Dialect) -> Rows:
    with open_npz(path, max_values=MAX_VALUES) as arrays:
        pairs = npz.pairs(path, arrays)
        parts = {part: (arrays[x], arrays[y]) for part, (x, y) in pairs.items()}
        rows = from_arrays(path, parts, arrays.get("feature_names"))
    frame = rows.table.frame
    if dialect.missing:
        marked = as_table(frame, path, dialect).frame
        frame = marked.reindex(range(len(frame))).set_axis(frame.index)
    return dataclasses.replace(rows, table=Table(path, frame, None, dialect))


def from_arrays(
    path: Path, parts: Mapping[str, tuple[np.ndarray, np.ndarray]], names: np.ndarray | None = None
) -> Rows:
    """Join the (inputs, targets) of `train`, and of `validation` and `test` if given, as a table.

    Without `names`, the columns are x0, x1, ... The target is y.
    """
    import pandas as pd

    first = parts["train"][0]
    for part, (x, y) in parts.items():
        same_kind = (x.dtype.kind in "SU") == (first.dtype.kind in "SU")
        alike = same_kind and x.shape[1:] == first.shape[1:]
        if not (alike and x.ndim in (1, 2) and x.size and y.shape[:1] == x.shape[:1]):
            raise InputError(
                f"{path}: the {part} split has inputs {x.dtype}{list(x.shape)} and targets "
                f"{list(y.shape)}. Each split needs N targets and N rows like the training split's."
            )
    inputs = np.concatenate([_decoded(x).reshape(len(x), -1) for x, _ in parts.values()])
    targets = [npz.flat_labels(y, f"{path}: {part} targets") for part, (_, y) in parts.items()]
    count = inputs.shape[1]
    header = [f"x{i}" for i in range(count)] if names is None else _decoded(names).ravel().tolist()
    header = list(map(str, header))
    if len(header) != count or len(set(header)) != count:
        raise InputError(f"{path}: 'feature_names' must hold {count:,} different names.")
    columns = _without_one_hot(header, inputs)
    target = "y" if "y" not in columns else "y (target)"
    frame = pd.DataFrame(
        columns | {target: np.concatenate(list(map(_decoded, targets)))},
        index=np.concatenate([np.arange(len(y)) for y in targets]),
    )
    sizes = {part: len(y) for part, (_, y) in parts.items()}
    return Rows(Table(path, frame, None), target, sizes=sizes)


def _decoded(array: np.ndarray) -> np.ndarray:
    return np.strings.decode(array, errors="replace") if array.dtype.kind == "S" else array


def _without_one_hot(names: Sequence[str], inputs: np.ndarray) -> dict[str, np.ndarray]:
    """Neighbours such as `sex_Female`, `sex_Male` with at most one 1 a row become one column."""
    import pandas as pd

    columns: dict[str, np.ndarray] = {}
    stems = [re.split("[_=]", name)[0] for name in names]
    for stem, group in itertools.groupby(range(len(names)), stems.__getitem__):
        ids = list(group)
        block = inputs[:, ids]
        binary = len(ids) > 1 and block.dtype.kind in "biuf" and np.isin(block, (0, 1)).all()
        if binary and block.sum(axis=1).max() == 1 and stem not in (*names, *columns):
            values = np.array([names[i][len(stem) + 1 :] for i in ids] + [""])
            chosen = np.where(block.any(axis=1), block.argmax(axis=1), -1)
            columns[stem] = pd.Categorical(values[chosen])
        else:
            columns |= {names[i]: inputs[:, i] for i in ids}
    return columns
