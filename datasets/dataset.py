"""A data set in host memory: its splits, and what networks need to know of its inputs."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

import numpy as np

from shiftbench.core.errors import Unsuitable
from shiftbench.core.problems import Problem

Array = Any
"""A NumPy or a JAX array."""

Shape = tuple[int, ...]

KINDS = {"image": "images", "table": "a table", "text": "text"}


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Inputs [N, ...] and, unless they are OOD, class indices or regression targets [N].

    Images are [N, H, W, C], as bytes or as floats in [0, 1]. An example's id is its position.
    A loader that has memory-mapped `inputs` passes `known_fingerprint`, which saves reading them.
    """

    inputs: np.ndarray
    labels: np.ndarray | None = None
    known_fingerprint: str = ""

    def __len__(self) -> int:
        return len(self.inputs)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the content."""
        if self.known_fingerprint:
            return self.known_fingerprint
        content = hashlib.sha256()
        for array in (self.inputs, self.labels):
            if array is not None:
                content.update(f"{array.dtype}{array.shape}".encode())
                content.update(np.ascontiguousarray(array).data)
        return content.hexdigest()


@dataclasses.dataclass(frozen=True)
class Task:
    """The input shape and the classes that a network is built for.

    `mean` and `std` are those of each channel of the training images, on the [0, 1] scale.
    `mirrorable` says that a left-right flip keeps the label.

    A table's rows are standardised numbers followed by a code for each of `categories`, which are
    the codes' counts. A text is token ids, with `categories` the one size of the vocabulary.
    Regression has no `classes`.
    """

    shape: tuple[int, ...]
    classes: tuple[str, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    mirrorable: bool
    kind: Literal["image", "table", "text"] = "image"
    categories: tuple[int, ...] = ()

    @property
    def problem(self) -> Problem:
        return "classification" if self.classes else "regression"

    @property
    def numbers(self) -> int:
        """How many numeric columns a table has."""
        return self.shape[0] - len(self.categories) if self.kind == "table" else 0

    @property
    def summary(self) -> str:
        if self.kind != "table":
            return KINDS[self.kind]
        return f"a table of {self.numbers} numeric and {len(self.categories)} categorical columns"

    def require(self, what: str, *kinds: str) -> None:
        """Raise `Unsuitable`, naming the setting `what`, unless the inputs are of these kinds."""
        if self.kind not in kinds:
            wanted = " or ".join(KINDS[kind] for kind in kinds)
            raise Unsuitable(f"{what} needs {wanted}; this data is {KINDS[self.kind]}.")

    @classmethod
    def of(cls, train: Split, *, classes: tuple[str, ...], mirrorable: bool) -> "Task":
        """The task of images, with channel statistics from about 1,000 evenly spaced ones."""
        sample, shape = train.inputs[:: max(1, len(train) // 1000)], train.inputs.shape[1:]
        sums = np.zeros((2, shape[-1]))
        for block in np.array_split(sample, 1 + sample.size // 2**17):
            values = np.ascontiguousarray(to_unit_range(block).reshape(-1, shape[-1]).T, np.float64)
            sums += values.sum(axis=1), np.square(values).sum(axis=1)
        mean, square = sums * shape[-1] / sample.size
        mean, std = mean.round(4), np.sqrt(np.maximum(square - mean**2, 1e-6)).round(4)
        return cls(shape, classes, tuple(mean.tolist()), tuple(std.tolist()), mirrorable)


@dataclasses.dataclass(frozen=True)
class Resplits:
    """A train/test split for each seed. Runs with one `fingerprint` are pooled as seeds."""

    fingerprint: str
    of_seed: Callable[[int], "Dataset"] = dataclasses.field(metadata={"described": False})


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Networks learn from `train`, calibrators from `validation`; `test` is only ever scored.

    `ood` holds the OOD sets that come with the data, such as classes that were held out. `origin`
    names the public data set that this is, or is a sample of. `natural` holds labelled test sets
    from other years or sites, and `notes` what the user should know of the loading. Where inputs
    depend on the training examples, `without` makes the data set anew without some classes.
    `withheld` holds the rows that a shift has taken out of the three splits, by severity.
    """

    task: Task
    train: Split
    validation: Split
    test: Split
    ood: dict[str, Split] = dataclasses.field(default_factory=dict)
    origin: str = ""
    natural: dict[str, Split] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = dataclasses.field(default=(), metadata={"described": False})
    without: Callable[[Sequence[str]], "Dataset"] | None = dataclasses.field(
        default=None, metadata={"described": False}
    )
    withheld: tuple[Split, ...] = ()
    resplits: Resplits | None = None

    def for_seed(self, seed: int) -> "Dataset":
        if self.resplits is None:
            return self
        return dataclasses.replace(self.resplits.of_seed(seed), resplits=self.resplits)


class Source(Protocol):
    """A frozen dataclass of settings that says where a data set comes from."""

    def load(self) -> Dataset: ...

    def __hash__(self) -> int: ...


def to_unit_range(inputs: Array) -> Array:
    """Cast NumPy or JAX inputs to float32, and scale images of bytes to [0, 1]."""
    scaled = inputs.astype(np.float32)
    return scaled / 255 if inputs.dtype == np.uint8 else scaled
