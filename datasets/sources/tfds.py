"""Data sets of tensorflow-datasets (TFDS), from arrays that `tfds_worker` decodes once."""

import dataclasses
import difflib
import importlib.util
import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from shiftbench.core.errors import InputError, check_count
from shiftbench.datasets import disk_cache
from shiftbench.datasets.dataset import Dataset
from shiftbench.datasets.images import convert
from shiftbench.datasets.sources import tfds_mixups, tfds_process
from shiftbench.datasets.splitting import Examples, assemble

NAME = r"\w+(/[\w.=-]+)?"

DECODING = 2
"""Part of every cache entry's name. It must rise when the worker would give other arrays."""


@dataclasses.dataclass(frozen=True)
class Tfds:
    """`builder` is TFDS's name, as `emnist/letters`.

    `validation` makes the last so many training examples the validation split. Without it, a split
    that the data set lacks is drawn by `split_seed`.
    """

    builder: str
    name: str | None = None
    validation: int | None = None
    size: int | None = None
    mirrorable: bool = False
    split_seed: int = 0

    def __post_init__(self) -> None:
        if not re.fullmatch(NAME, str(self.builder)):
            raise InputError(f"dataset.builder must be as emnist/letters; got {self.builder!r}.")
        convert.check_settings(self.size, self.mirrorable, self.split_seed)

    @property
    def label(self) -> str:
        return str(self.builder if self.name in (None, "") else self.name)

    def load(self) -> Dataset:
        (parts,) = _decoded([DecodeRequest(str(self.builder), self.size, only_test=False)])
        if "train" not in parts:
            raise InputError(f"{self.builder} has no training split. It can serve as ood=.")
        if self.validation is not None:
            train, count = parts["train"], len(parts["train"].labels)
            check_count("dataset.validation", self.validation, max_value=count - 1)
            last = np.arange(count) >= count - self.validation
            for name, chosen in (("train", ~last), ("validation", last)):
                inputs = disk_cache.select(train.inputs, chosen)
                parts[name] = Examples(inputs, train.labels[chosen], train.classes, train.where)
        data = assemble(parts, mirrorable=self.mirrorable, seed=self.split_seed)
        return dataclasses.replace(data, origin=str(self.builder))


@dataclasses.dataclass(frozen=True)
class DecodeRequest:
    """What to decode of a data set."""

    builder: str
    size: int | None
    only_test: bool

    def entry(self) -> Path:
        """The disk cache's folder for it, which changes with any file that TFDS has prepared."""
        files = sorted(x for x in (data_dir() / self.builder).rglob("*") if x.is_file())
        states = [(str(x), x.stat().st_size, x.stat().st_mtime_ns) for x in files]
        return disk_cache.entry("tfds", DECODING, dataclasses.asdict(self), states)


def data_dir() -> Path:
    """TFDS's data folder, found without importing TFDS."""
    return Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser().absolute()


def test_splits(builders: Sequence[str]) -> list[Examples]:
    """Each data set's test split, or else its validation or training split."""
    requests = [DecodeRequest(x, None, only_test=True) for x in builders]
    return [parts["test"] for parts in _decoded(requests)]


def names() -> set[str]:
    """The data sets that are prepared here, and those that TFDS's files name."""
    spec = importlib.util.find_spec("tensorflow_datasets")
    assert spec and spec.origin
    package = Path(spec.origin).parent
    prepared = [*data_dir().glob("*/*/features.json"), *data_dir().glob("*/*/*/features.json")]
    return {
        *(file.stem for file in package.glob("url_checksums/*.txt")),
        *(file.parent.name for file in package.glob("image*/*/checksums.tsv")),
        *(file.parent.name for file in package.glob("datasets/*/*_dataset_builder.py")),
        *(file.relative_to(data_dir()).parts[0] for file in prepared),
    }


def is_name(name: str) -> bool:
    return bool(re.fullmatch(NAME, name)) and name.partition("/")[0] in names()


def check_name(kind: str, name: str, *, beside: Iterable[str]) -> None:
    """Refuse a name that TFDS lacks, with a guess among its names and the choices `beside` it."""
    if not is_name(name):
        choices = sorted(beside)
        close = difflib.get_close_matches(name.lower(), [*choices, *sorted(names())], n=1)
        guess = f" Did you mean '{close[0]}'?" if close else ""
        raise InputError(
            f"Unknown {kind} '{name}'.{guess} Choose from: {', '.join(choices)}, or a name in TFDS."
        )


def _decoded(requests: Sequence[DecodeRequest]) -> list[dict[str, Examples]]:
    if missing := [dataclasses.asdict(x) for x in requests if not disk_cache.is_whole(x.entry())]:
        tfds_process.run_worker(missing)
    return [_read(request.entry(), request.builder) for request in requests]


def _read(entry: Path, builder: str) -> dict[str, Examples]:
    classes = tuple(json.loads((entry / "classes.json").read_bytes()))
    parts = {
        x.name: Examples(
            disk_cache.read(x), np.load(x / "labels.npy"), classes, f"{builder} ({x.name})"
        )
        for x in sorted(entry.iterdir())
        if x.is_dir()
    }
    for part in parts.values():
        tfds_mixups.check(builder, part, data_dir() / builder)
    return parts
