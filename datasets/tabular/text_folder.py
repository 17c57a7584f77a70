"""Text files in a folder for each class, with or without a folder for each split above those."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.datasets.images import folder
from shiftbench.datasets.readers.files import read_bytes
from shiftbench.datasets.readers.table import Table
from shiftbench.datasets.tabular.assemble import Rows


def is_text(path: Path) -> bool:
    """20 Newsgroups, like much mail, comes in files without an ending."""
    return path.suffix.lower() in (".txt", ".md", ".eml", "")


TEXTS = folder.FolderLayout("texts", "sport/1.txt", is_text)


def holds_texts(root: Path) -> bool:
    """Texts beside images are taken for their captions."""
    return not folder.IMAGES.is_in(root) and TEXTS.is_in(root)


def read_rows(root: Path) -> Rows:
    parts = {
        part: (
            [_read(file) for files in found.values() for file in files],
            [name for name, files in found.items() for _ in files],
        )
        for part, (_, found) in TEXTS.splits(root).items()
    }
    for part, (_, names) in parts.items():
        if new := set(names) - set(parts["train"][1]):
            raise InputError(f"{root} has the class '{min(new)}' in {part}, but not in train.")
    return from_texts(root, parts)


def from_texts(path: Path, parts: Mapping[str, tuple[Sequence[str], Sequence[str]]]) -> Rows:
    """`parts` has the texts and class names of `train`, and may have `validation` and `test`."""
    import pandas as pd

    frames = [pd.DataFrame({"text": texts, "class": names}) for texts, names in parts.values()]
    part_of = np.repeat(list(parts), [len(frame) for frame in frames])
    given = {part: part_of == part for part in parts if part != "train"}
    return Rows(Table(path, pd.concat(frames), None), "class", "text", given)


def _read(file: Path) -> str:
    return read_bytes(file).decode("utf-8-sig", errors="replace")
