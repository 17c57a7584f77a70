"""The user's own data: tells from a path whether it holds a table, images or texts."""

import dataclasses
import os
import re
from pathlib import Path

from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import Dataset, Shape, Split
from shiftbench.datasets.images import convert, folder, npz
from shiftbench.datasets.leaks import NONE
from shiftbench.datasets.readers.files import is_table, read_table
from shiftbench.datasets.splitting import assemble
from shiftbench.datasets.tabular import text_folder
from shiftbench.datasets.tabular.assemble import assemble_rows
from shiftbench.datasets.tabular.npz import holds_rows, read_rows
from shiftbench.datasets.tabular.reading import MAX_VALUES, Reading, Rows


@dataclasses.dataclass(frozen=True)
class OwnData(Reading):
    """A table, an .npz file, or folders of images or texts. `split_seed` draws missing splits."""

    path: str
    name: str | None = None
    size: int | None = None
    mirrorable: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", path_setting(self.path, "table, .npz file or folder"))
        super().__post_init__()
        convert.check_settings(self.size, self.mirrorable, self.split_seed)

    @property
    def label(self) -> str:
        name = name_of(self.path) if self.name in (None, "") else str(self.name)
        return f"{name}/{self.target}" if self.target else name

    def load(self) -> Dataset:
        path = Path(self.path)
        if rows := self._rows(path):
            if self.size or self.mirrorable:
                raise InputError(f"dataset.size and .mirrorable need images; {path} has none.")
            return assemble_rows(dataclasses.replace(rows, checked=True), self)
        for_images = {"task": "classification", "group": NONE, "split_seed": self.split_seed}
        for field in dataclasses.fields(Reading):
            if getattr(self, field.name) not in (field.default, for_images.get(field.name)):
                raise InputError(f"dataset.{field.name} needs a table or text; {path} has images.")
        reader = folder if _is_folder(path) else npz
        parts = reader.read_parts(path, self.size)
        return assemble(
            parts, mirrorable=self.mirrorable, seed=self.split_seed, checked=self.group != NONE
        )

    def _rows(self, path: Path) -> Rows | None:
        """Read a table or texts; None if the path holds images."""
        dialect = self.dialect
        if _is_folder(path):
            is_text = text_folder.holds_texts(path)
            return text_folder.read_rows(path, dialect.encoding) if is_text else None
        if is_table(path):
            expected = re.compile(re.escape(self.target) if self.target else "(?!)")
            table = read_table(
                path, expected=expected, max_values=MAX_VALUES, codes=self.codes, dialect=dialect
            )
            return Rows(table)
        return read_rows(path, dialect) if holds_rows(path) else None


def read_ood(given: str, shape: Shape) -> Split:
    """Read unlabelled images: a folder's decoded at `shape`, an .npz file's as they are."""
    path = absolute(given)
    if _is_folder(path):
        return folder.read_unlabelled(path, shape)
    if is_table(path):
        raise InputError(f"The OOD set {path} is a table; this data is images.")
    return npz.read_unlabelled(path)


def path_setting(given: object, wanted: str) -> str:
    """Validate `dataset.path` and make it absolute, so that two spellings are one setting."""
    if given in (None, "") or isinstance(given, tuple | dict):
        raise InputError(f"dataset.path must name one {wanted}.")
    return str(absolute(str(given)))


def name_of(given: str) -> str:
    path = absolute(given)
    return path.name if path.is_dir() else path.stem


def absolute(given: str) -> Path:
    """Normalise a path without following links, whose names are those that the user knows."""
    return Path(os.path.normpath(Path(given).expanduser().absolute()))


def _is_folder(path: Path) -> bool:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    return path.is_dir()
