"""Data sets that come through scikit-learn: small tables that it ships, and 20 Newsgroups."""

import dataclasses
from pathlib import Path

import numpy as np

from shiftbench.core.errors import InputError, check_kind
from shiftbench.datasets.dataset import Dataset
from shiftbench.datasets.tabular import npz, text_folder
from shiftbench.datasets.tabular.assemble import assemble_rows
from shiftbench.datasets.tabular.reading import Reading


@dataclasses.dataclass(frozen=True)
class BreastCancer:
    """Wolberg, Street and Mangasarian's 569 tumours, with 30 measurements each."""

    split_seed: int = 0

    def load(self) -> Dataset:
        from sklearn.datasets import load_breast_cancer

        shipped = load_breast_cancer()
        parts = {"train": (shipped.data, shipped.target_names[shipped.target])}
        rows = npz.from_arrays(Path("breast_cancer"), parts, shipped.feature_names)
        return assemble_rows(rows, Reading(split_seed=self.split_seed))


@dataclasses.dataclass(frozen=True)
class Diabetes:
    """Ten measurements of 442 patients, and the disease's progress (Efron et al., 2004)."""

    split_seed: int = 0

    def load(self) -> Dataset:
        from sklearn.datasets import load_diabetes

        shipped = load_diabetes(scaled=False)
        parts = {"train": (shipped.data, shipped.target)}
        rows = npz.from_arrays(Path("diabetes"), parts, np.array(shipped.feature_names))
        return assemble_rows(rows, Reading(task="regression", split_seed=self.split_seed))


@dataclasses.dataclass(frozen=True)
class Newsgroups:
    """Lang's (1995) posts with their headers, split by date.

    scikit-learn keeps them in a pickle of its own making, in the folder SCIKIT_LEARN_DATA. No
    setting of ours points it at another file.
    """

    download: bool = True
    vocabulary: int = 30_000
    length: int = 250
    split_seed: int = 0

    def __post_init__(self) -> None:
        check_kind("dataset.download", self.download, bool)

    def load(self) -> Dataset:
        reading = Reading(
            vocabulary=self.vocabulary, length=self.length, split_seed=self.split_seed
        )
        parts = {part: self._posts(part) for part in ("train", "test")}
        return assemble_rows(text_folder.from_texts(Path("newsgroups20"), parts), reading)

    def _posts(self, part: str) -> tuple[list[str], list[str]]:
        from sklearn.datasets import fetch_20newsgroups

        try:
            posts = fetch_20newsgroups(subset=part, download_if_missing=self.download)
        except OSError as error:
            raise InputError(
                f"scikit-learn cannot get 20 Newsgroups ({error}). If you have the posts in "
                "folders by class, use dataset=file dataset.path=FOLDER."
            ) from error
        return posts.data, np.array(posts.target_names)[posts.target].tolist()
