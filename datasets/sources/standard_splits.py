"""A table that comes with several splits into training and test rows. The seed picks one."""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from shiftbench.core.errors import InputError, check_count
from shiftbench.datasets.dataset import Dataset, Resplits, Split
from shiftbench.datasets.readers.files import open_npz
from shiftbench.datasets.sources import user_files
from shiftbench.datasets.tabular import npz
from shiftbench.datasets.tabular.assemble import assemble_rows
from shiftbench.datasets.tabular.reading import MAX_VALUES, Reading

ARRAYS = ("x", "y", "train_idx", "test_idx")


@dataclasses.dataclass(frozen=True)
class StandardSplits:
    """An .npz file of `x` [N, F], `y` [N], and row numbers `train_idx` and `test_idx` [splits, ·].

    Each split's validation rows come out of its own training rows.
    """

    path: str
    name: str | None = None
    task: str = "regression"

    def __post_init__(self) -> None:
        path = user_files.path_setting(self.path, f".npz file with {', '.join(ARRAYS)}")
        object.__setattr__(self, "path", path)

    @property
    def label(self) -> str:
        return user_files.name_of(self.path) if self.name in (None, "") else str(self.name)

    def load(self) -> Dataset:
        path = Path(self.path)
        x, y, train, test = arrays = _read(path)

        @functools.cache
        def split(seed: int) -> Dataset:
            name = f"With the splits of {path}, seed"
            check_count(name, seed, min_value=0, max_value=len(train) - 1)
            rows = {"train": train[seed], "test": test[seed]}
            parts = {part: (x[ids], y[ids]) for part, ids in rows.items()}
            return assemble_rows(npz.from_arrays(path, parts), Reading(task=self.task))

        whole = "".join(Split(array).fingerprint for array in arrays)
        return dataclasses.replace(split(0), resplits=Resplits(whole, split))


def _read(path: Path) -> list[np.ndarray]:
    with open_npz(path, max_values=MAX_VALUES) as archive:
        if missing := [name for name in ARRAYS if name not in archive]:
            raise InputError(
                f"{path} needs the arrays {', '.join(ARRAYS)}; it has no {missing[0]}."
            )
        x, y, train, test = arrays = [archive[name] for name in ARRAYS]
    if x.ndim != 2 or y.shape[:1] != x.shape[:1]:
        raise InputError(f"{path}: x must be [N, F] and y [N]; got {x.shape} and {y.shape}.")
    for name, ids in (("train_idx", train), ("test_idx", test)):
        shaped = ids.ndim == 2 and ids.size and len(ids) == len(train) and ids.dtype.kind in "iu"
        if not (shaped and ids.min() >= 0 and ids.max() < len(x)):
            raise InputError(
                f"{path}: {name} must have a row for each split, of numbers from 0 to {len(x) - 1}."
            )
    for number, pair in enumerate(zip(train, test, strict=True)):
        if (shared := np.intersect1d(*pair)).size:
            raise InputError(f"{path}: split {number} both trains and tests on row {shared[0]}.")
    return arrays
