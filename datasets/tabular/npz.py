"""Rows in an .npz file: numbers [N, F], with optional `feature_names`, or texts [N]."""

import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.datasets.images import npz
from shiftbench.datasets.readers.files import open_npz
from shiftbench.datasets.readers.table import Table
from shiftbench.datasets.tabular.assemble import MAX_VALUES, Rows


def holds_rows(path: Path) -> bool:
    """Whether the training inputs have too few axes for images."""
    with open_npz(path, max_values=MAX_VALUES) as arrays:
        return len(arrays.shape(npz.pairs(path, arrays)["train"][0])) in (1, 2)


def read_rows(path: Path) -> Rows:
    with open_npz(path, max_values=MAX_VALUES) as arrays:
        pairs = npz.pairs(path, arrays)
        parts = {part: (arrays[x], arrays[y]) for part, (x, y) in pairs.items()}
        return from_arrays(path, parts, arrays.get("feature_names"))


def from_arrays(
    path: Path, parts: Mapping[str, tuple[np.ndarray, np.ndarray]], names: np.ndarray | None = None
) -> Rows:
    """`parts` has the inputs and targets of `train`, and may have `validation` and `test`.

    Without `names`, the columns are x0, x1, ... The target is y.
    """
    import pandas as pd

    first = parts["train"][0]
    for part, (x, y) in parts.items():
        alike = x.shape[1:] == first.shape[1:] and (x.dtype.kind in "SU") == (
            first.dtype.kind in "SU"
        )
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
    part_of = np.repeat(list(parts), [len(y) for y in targets])
    given = {part: part_of == part for part in parts if part != "train"}
    return Rows(Table(path, frame, None), target, given=given)


def _decoded(array: np.ndarray) -> np.ndarray:
    return np.strings.decode(array, errors="replace") if array.dtype.kind == "S" else array


def _without_one_hot(names: Sequence[str], inputs: np.ndarray) -> dict[str, np.ndarray]:
    """Neighbours such as `sex_Female`, `sex_Male` with at most one 1 a row become one column."""
    columns: dict[str, np.ndarray] = {}
    for stem, group in itertools.groupby(
        range(len(names)), lambda i: re.split("[_=]", names[i])[0]
    ):
        ids = list(group)
        block = inputs[:, ids]
        binary = len(ids) > 1 and block.dtype.kind in "biuf" and np.isin(block, (0, 1)).all()
        if binary and block.sum(axis=1).max() == 1 and stem not in (*names, *columns):
            values = np.array([names[i][len(stem) + 1 :] for i in ids] + [""])
            chosen = np.where(block.any(axis=1), block.argmax(axis=1), -1)
            columns[stem] = _categorical(chosen, values)
        else:
            columns |= {names[i]: inputs[:, i] for i in ids}
    return columns


def _categorical(chosen: np.ndarray, values: np.ndarray) -> np.ndarray:
    import pandas as pd

    return pd.Categorical(values[chosen])
