"""The user's own data. Only this file asks what kind of thing a path holds."""

import dataclasses
import os
from pathlib import Path

from shiftbench.datasets import image_archive, image_folder, images
from shiftbench.datasets.dataset import Dataset, Split
from shiftbench.datasets.errors import InputError
from shiftbench.datasets.splitting import assemble


@dataclasses.dataclass(frozen=True)
class OwnData:
    """An .npz file or folders of images. `split_seed` decides the splits that they lack."""

    path: str
    name: str | None = None
    size: int | None = None
    mirrorable: bool = False
    split_seed: int = 0

    def __post_init__(self) -> None:
        if self.path in (None, "") or isinstance(self.path, tuple | dict):
            raise InputError("dataset.path must name one .npz file or folder of images.")
        images.check_settings(
            size=self.size, mirrorable=self.mirrorable, split_seed=self.split_seed
        )
        # Two spellings of one path are one setting.
        object.__setattr__(self, "path", str(_absolute(str(self.path))))

    @property
    def label(self) -> str:
        return name_of(self.path) if self.name in (None, "") else str(self.name)

    def load(self) -> Dataset:
        path = Path(self.path)
        reader = image_folder if _is_folder(path) else image_archive
        parts = reader.read_parts(path, self.size)
        return assemble(parts, mirrorable=self.mirrorable, seed=self.split_seed)


def read_ood(given: str, shape: images.Shape) -> Split:
    path = _absolute(given)
    if _is_folder(path):
        return image_folder.read_unlabelled(path, shape)
    return images.all_matched(image_archive.read_unlabelled(path), shape)


def name_of(given: str) -> str:
    path = _absolute(given)
    return path.name if path.is_dir() else path.stem


def _absolute(given: str) -> Path:
    """Links are not followed, since their names are the ones that the user knows."""
    return Path(os.path.normpath(Path(given).expanduser().absolute()))


def _is_folder(path: Path) -> bool:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    return path.is_dir()
