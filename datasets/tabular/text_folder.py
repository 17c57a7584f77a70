"""Text files in a folder for each class, with or without a folder for each split above those."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from shiftbench.core.errors import InputError
from shiftbench.datasets.images import folder
from shiftbench.datasets.images.layout import FolderLayout
from shiftbench.datasets.readers.files import read_bytes, read_text
from shiftbench.datasets.readers.table import Table
from shiftbench.datasets.tabular.reading import Rows

# 20 Newsgroups, like much mail, comes in files without an ending.
ENDINGS = (".txt", ".md", ".eml", "")
ADVICE = "dataset.encoding=NAME sets the encoding of such files."
TEXTS = FolderLayout("texts", "sport/1.txt", lambda path: path.suffix.lower() in ENDINGS)


def holds_texts(root: Path) -> bool:
    """Whether the folder has texts and no images, beside which texts are taken for captions."""
    return not folder.IMAGES.is_in(root) and TEXTS.is_in(root)


def read_rows(root: Path, encoding: str | None) -> Rows:
    parts = {}
    guessed: dict[str, list[Path]] = {}
    for part, (_, found) in TEXTS.splits(root).items():
        files = [file for paths in found.values() for file in paths]
        texts = []
        for file in files:
            text, used = _read(file, encoding)
            texts.append(text)
            if used not in (encoding, "utf_8"):
                guessed.setdefault(used, []).append(file)
        parts[part] = texts, [name for name, paths in found.items() for _ in paths]
    for part, (_, names) in parts.items():
        if new := set(names) - set(parts["train"][1]):
            raise InputError(f"{root} has the class '{min(new)}' in {part}, but not in train.")
    rows = from_texts(root, parts)
    if not guessed:
        return rows
    listed = "; ".join(f"{len(x):,} as {name}, such as {x[0]}" for name, x in guessed.items())
    note = f"{root} has files that were not read as UTF-8: {listed}. {ADVICE}"
    return dataclasses.replace(rows, table=dataclasses.replace(rows.table, notes=(note,)))


def _read(file: Path, encoding: str | None) -> tuple[str, str]:
    """The text and its encoding. Valid UTF-8 is read as that, since a folder may mix encodings."""
    content = read_bytes(file)
    if b"\0" not in content:
        with contextlib.suppress(UnicodeDecodeError):
            return content.decode("utf-8-sig"), "utf_8"
    try:
        return read_text(file, encoding)
    except InputError as error:
        raise InputError(f"{error} {ADVICE}") from None


def from_texts(path: Path, parts: Mapping[str, tuple[Sequence[str], Sequence[str]]]) -> Rows:
    """Join the (texts, class names) of `train`, and of `validation` and `test` if given."""
    import pandas as pd

    frames = [pd.DataFrame({"text": texts, "class": names}) for texts, names in parts.values()]
    sizes = {part: len(texts) for part, (texts, _) in parts.items()}
    return Rows(Table(path, pd.concat(frames), None), "class", "text", sizes)
