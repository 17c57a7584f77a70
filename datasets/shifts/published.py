"""Shifted test sets that their authors published as images, read through TFDS."""

import dataclasses
from collections.abc import Sequence

from shiftbench.core.errors import InputError, check_choice
from shiftbench.datasets.dataset import Dataset
from shiftbench.datasets.sources import tfds
from shiftbench.datasets.splitting import of_classes
from shiftbench.datasets.testsets import TestSet

IN_TFDS = {"glass_blur": "frosted_glass_blur", "elastic_transform": "elastic"}
"""What TFDS calls two of the corruptions that have severities."""


@dataclasses.dataclass(frozen=True)
class PublishedShift:
    """The test sets of TFDS's `builder`, made for the data set `origin`.

    There is one for each of the `corruptions`, if any, and severity. `classes` names their labels
    as `origin` does, and examples of classes that were held out are left out.
    """

    builder: str
    origin: str
    classes: tuple[str, ...]
    corruptions: tuple[str, ...] = ()
    severities: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.corruptions, tuple):
            raise InputError(f"corruptions must be a list, as [fog]; got {self.corruptions!r}.")

    def test_sets(self, name: str, data: Dataset, severities: Sequence[int]) -> list[TestSet]:
        if data.origin != self.origin:
            raise InputError(f"shift={name} holds images of {self.origin}; it suits no other data.")
        for known in data.task.classes:
            check_choice(f"class for {name}", known, self.classes)
        wanted = [(kind, x) for kind in self.corruptions or ("",) for x in severities]
        found = tfds.test_splits([self.config(kind, severity) for kind, severity in wanted])
        sets = []
        for (kind, severity), examples in zip(wanted, found, strict=True):
            if examples.inputs.inputs.shape[1:] != data.task.shape:
                raise InputError(f"shift={name} needs {self.origin} at its own size.")
            renamed = dataclasses.replace(examples, classes=self.classes)
            split = of_classes(renamed, data.task.classes)
            row, suite = (f"{name}/{kind}", name) if kind else (name, "")
            sets.append(TestSet(row, split, severity, suite=suite))
        return sets

    def config(self, kind: str, severity: int) -> str:
        """The name in TFDS of one test set."""
        if self.severities > 1:
            return f"{self.builder}/{IN_TFDS.get(kind, kind)}_{severity}"
        return f"{self.builder}/{kind}" if kind else self.builder
