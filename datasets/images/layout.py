"""Find the files of each class and split in a folder, of images or of texts."""

import dataclasses
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from shiftbench.core.errors import InputError

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SPLIT_NAME = re.compile(rf"(?:.*[-_ ])?({'|'.join(SPLITS)})(?:[-_ ]?(?:set|data|images))?")

Classes = dict[str, list[Path]]


@dataclasses.dataclass(frozen=True)
class FolderLayout:
    """Finds the files that are `wanted`. `things` and `example` name them in messages.

    A folder that has only files with the endings `beside`, such as annotations, is no class.
    """

    things: str
    example: str
    wanted: Callable[[Path], bool]
    beside: Collection[str] = ()

    def splits(self, root: Path) -> dict[str, tuple[Path, Classes]]:
        """Each split's folder, and its files by class."""
        root = self._unwrapped(root, stop_at=SPLITS)
        folders = self.split_folders(root)
        if "train" not in folders:
            if "test" in folders and self._by_class(folders["test"]):
                raise InputError(f"{root} has a folder for the test split, but none named train.")
            return self._splits_within_classes(root)
        if "test" not in folders and (unused := self._by_class(root, but=folders.values())):
            raise InputError(
                f"{root / next(iter(unused))} has {self.things}, but is no split, and "
                f"{folders['train']} is one. Name it test or val, or move it; if train is a "
                "class, rename that."
            )
        train = self._unwrapped(folders["train"])
        found = {"train": (train, self._classes(train))}
        for part in [x for x in folders if x != "train"]:
            folder = self._unwrapped(folders[part], stop_at=found["train"][1])
            found[part] = folder, self._classes(folder)
        for other in (x for x in _subfolders(root) if x not in folders.values()):
            if (
                "validation" not in found
                and self._by_class(other).keys() & found["train"][1].keys()
            ):
                raise InputError(
                    f"{other} has the classes but is no split. Name it val, or move it."
                )
        return found

    def is_in(self, root: Path) -> bool:
        """Whether a folder below `root` has such a file."""
        return any(map(self._has_files, _subfolders(root)))

    def files(self, folder: Path) -> Iterator[Path]:
        return filter(self.wanted, _all_files(folder))

    def split_folders(self, root: Path) -> dict[str, Path]:
        folders: dict[str, Path] = {}
        for folder in _subfolders(root):
            if (part := self._split_of(folder)) and folders.setdefault(part, folder) != folder:
                raise InputError(
                    f"{folders[part]} and {folder} are both the {part} split; move one."
                )
        return folders

    def _split_of(self, folder: Path) -> str | None:
        """The split that a folder's name means; `train` or `crash_test` must hold class folders."""
        if not (named := SPLIT_NAME.fullmatch(folder.name.lower())):
            return None
        certain = named[0] in SPLITS and named[0] not in ("train", "dev")
        return SPLITS[named[1]] if certain or self.is_in(folder) else None

    def _unwrapped(self, folder: Path, stop_at: Collection[str] = ()) -> Path:
        """Go down through folders that hold just one other, as an unpacked archive does."""
        inside = list(filter(self._has_files, _subfolders(folder)))
        if len(inside) != 1 or _name(inside[0]) in stop_at or not self.is_in(inside[0]):
            return folder
        self._classes(folder)  # Refuses a class in another format beside it.
        return self._unwrapped(inside[0], stop_at)

    def _splits_within_classes(self, root: Path) -> dict[str, tuple[Path, Classes]]:
        """For `CLASS/train/` and `CLASS/test/`; without those, all files are for training."""
        classes, depth = self._classes(root), len(root.parts) + 1
        found: dict[str | None, Classes] = {}
        for name, files in classes.items():
            for file in files:
                inner = file.parts[depth].lower() if len(file.parts) > depth + 1 else ""
                named = SPLIT_NAME.fullmatch(inner)
                found.setdefault(SPLITS[named[1]] if named else None, {}).setdefault(
                    name, []
                ).append(file)
        if "train" not in found and None in found:
            return {"train": (root, classes)}
        if None in found or "train" not in found:
            stray = next(iter(found.get(None, classes).values()))[0]
            raise InputError(
                f"{root} has splits within its classes, but {stray} lies in no train, val or test "
                "folder of its class, or there is no train. Move it, or rename those folders."
            )
        return {str(part): (root / "*" / str(part), own) for part, own in found.items()}

    def _classes(self, folder: Path) -> Classes:
        """The files by class. A folder of files that cannot be read is refused, not left out."""
        if not (classes := self._by_class(folder)):
            raise InputError(
                f"{folder} has no {self.things} in folders by class, as in {self.example}."
            )
        for other in (x for x in _subfolders(folder) if _name(x) not in classes):
            unread = (x for x in _all_files(other) if x.suffix.lower() not in self.beside)
            if file := next(unread, None):
                raise InputError(
                    f"{other} has files such as {file.name}, which are not read as {self.things}. "
                    "If it is a class, convert them; if not, move it or begin its name with a dot."
                )
        return classes

    def _by_class(self, folder: Path, but: Collection[Path] = ()) -> Classes:
        found: Classes = {}
        for inner in (x for x in _subfolders(folder) if x not in but):
            found.setdefault(_name(inner), []).extend(self.files(inner))
        return {name: found[name] for name in sorted(found) if found[name]}

    def _has_files(self, folder: Path) -> bool:
        return any(self.files(folder))


def _name(folder: Path) -> str:
    """A Mac writes é as two characters, and other systems as one."""
    return unicodedata.normalize("NFC", folder.name)


def _all_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:
        raise InputError(f"{folder} is a link to a folder that holds it.")
    for entry in _visible(folder):
        if entry.is_dir():
            yield from _all_files(Path(entry), (*above, real))
        else:
            yield Path(entry)


def _subfolders(folder: Path) -> list[Path]:
    return [Path(entry) for entry in _visible(folder) if entry.is_dir()]


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from None
    return [
        entry for entry in entries if not entry.name.startswith((".", "__MACOSX", "__pycache__"))
    ]
