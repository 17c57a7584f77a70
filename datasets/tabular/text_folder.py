"""Text files in a folder for each class, with or without a folder for each split above those."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from shiftbench.core.errors import InputError
from shiftbench.datasets.images import folder
from shiftbench.datasets.images.layout import FolderLayout
from shiftbench.datasets.readers.files import read_bytes
from shiftbench.datasets.readers.table import Table
from shiftbench.datasets.tabular.assemble import Rows

# 20 Newsgroups, like much mail, comes in files without an ending.
ENDINGS = (".txt", ".md", ".eml", "")
TEXTS = FolderLayout("texts", "sport/1.txt", lambda path: path.suffix.lower() in ENDINGS)


def holds_texts(root: Path) -> bool:
    """Whether the folder has texts and no images, beside which texts are taken for captions."""
    return not folder.IMAGES.is_in(root) and TEXTS.is_in(root)


def read_rows(root: Path) -> Rows:
    parts = {}
    for part, (_, found) in TEXTS.splits(root).items():
        files = [file for paths in found.values() for file in paths]
        texts = [read_bytes(file).decode("utf-8-sig", errors="replace") for file in files]
        parts[part] = texts, [name for name, paths in found.items() for _ in paths]
    for part, (_, names) in parts.items():
        if new := set(names) - set(parts["train"][1]):
            raise InputError(f"{root} has the class '{min(new)}' in {part}, but not in train.")
    return from_texts(root, parts)


def from_texts(path: Path, parts: Mapping[str, tuple[Sequence[str], Sequence[str]]]) -> Rows:
    """Join the (texts, class names) of `train`, and of `validation` and `test` if given."""
    import pandas as pd

    frames = [pd.DataFrame({"text": texts, "class": names}) for texts, names in parts.values()]
    sizes = {part: len(texts) for part, (texts, _) in parts.items()}
    return Rows(Table(path, pd.concat(frames), None), "class", "text", sizes)
