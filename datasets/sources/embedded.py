"""The samples of MNIST and Fashion-MNIST that ship in the package; see sample/CREDITS.md."""

import dataclasses
from pathlib import Path

import numpy as np

from shiftbench.datasets.dataset import Dataset, Split, Task

SAMPLE = Path(__file__).parent.with_name("sample")


@dataclasses.dataclass(frozen=True)
class MnistSmall:
    """10,000 training, 2,000 validation and 2,000 test digits."""

    def load(self) -> Dataset:
        with np.load(SAMPLE / "mnist_small.npz") as arrays:
            train, validation, test = (
                Split(arrays[f"x_{part}"], arrays[f"y_{part}"]) for part in ("train", "val", "test")
            )
        task = Task.of(train, classes=tuple("0123456789"), mirrorable=False)
        return Dataset(task, train, validation, test, origin="mnist")


def fashion_mnist_small() -> Split:
    """2,000 pictures of clothes, unlabelled: an OOD set for digits."""
    with np.load(SAMPLE / "fashion_mnist_small.npz") as arrays:
        return Split(arrays["x_test"])
