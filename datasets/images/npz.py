"""Images and labels in an .npz file."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import Split
from shiftbench.datasets.images import convert
from shiftbench.datasets.readers.files import open_npz
from shiftbench.datasets.splitting import Examples

MAX_VALUES = 2**33
ENDINGS = {
    "train": ("_train", ""),
    "validation": ("_val", "_valid", "_validation", "_dev"),
    "test": ("_test",),
}
MISNAMED = {
    "validation": r"([xy]|.*_)?val(id|idation)?([xy]|_.*)?|[xy]dev|dev_.*",
    "test": r".*test.*",
}
"""Array names that look like a split's but are not read. They are refused, not ignored."""


def read_parts(path: Path, size: int | None) -> dict[str, Examples]:
    """The splits that the file has, as `x_train`, `y_train` and so on, in either case."""
    with open_npz(path, max_values=MAX_VALUES) as arrays:
        found = pairs(path, arrays)
        parts = {part: _examples(path, arrays, x, y, size) for part, (x, y) in found.items()}
    convert.check_scales(parts)
    return parts


def pairs(path: Path, arrays: Mapping[str, np.ndarray]) -> dict[str, tuple[str, str]]:
    """The names of each split's inputs and labels."""
    names = {name.lower(): name for name in arrays}
    parts = {}
    for part, endings in ENDINGS.items():
        present = [end for end in endings if {f"x{end}", f"y{end}"} & names.keys()]
        if not present and part != "train":
            if unread := [name for name in names if re.fullmatch(MISNAMED[part], name)]:
                raise InputError(
                    f"{path} has '{names[unread[0]]}'. Name the {part} split's arrays "
                    f"x{endings[0]} and y{endings[0]}, or leave them out to have one drawn."
                )
            continue
        ending = present[0] if present else endings[0]
        pair = f"x{ending}", f"y{ending}"
        for name in pair:
            if name not in names:
                raise InputError(f"{path} has no '{name}'; it has {', '.join(arrays)}.")
        parts[part] = names[pair[0]], names[pair[1]]
    return parts


def read_unlabelled(path: Path) -> Split:
    """The file's test images, or else its `x`, its training images or its only array."""
    with open_npz(path, max_values=MAX_VALUES) as arrays:
        names = {name.lower(): name for name in arrays}
        found = [names[x] for x in ("x_test", "x", "x_train") if x in names]
        if not found and len(names) > 1:
            raise InputError(f"{path} has no 'x_test' or 'x'; it has {', '.join(arrays)}.")
        name = found[0] if found else next(iter(arrays))
        return Split(convert.from_array(arrays[name], f"{path}: '{name}'"))


def _examples(
    path: Path, arrays: Mapping[str, np.ndarray], x: str, y: str, size: int | None
) -> Examples:
    where = f"{path}: '{x}'"
    inputs = Split(convert.from_array(arrays[x], where))
    count, height, width, channels = inputs.inputs.shape
    labels, classes = _classes(arrays[y], f"{path}: '{y}'")
    if len(labels) != count:
        raise InputError(f"{where} has {count:,} images, but '{y}' has {len(labels):,} labels.")
    if size:
        inputs = convert.all_matched(inputs, (size, size, channels))
    elif max(height, width) > convert.MAX_SIDE:
        raise InputError(
            f"{where} has images of {height} × {width} pixels; the limit is {convert.MAX_SIDE} a "
            "side. Shrink them with dataset.size."
        )
    return Examples(inputs, labels, classes, where)


def flat_labels(labels: np.ndarray, where: str) -> np.ndarray:
    """Labels [N] from [N], [N, 1] or one-hot [N, K]."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise InputError(
            f"{where} has shape {labels.shape}. Labels must be [N], or one-hot [N, K]."
        )
    return labels


def _classes(labels: np.ndarray, where: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """Indices [N] into the distinct labels, which are in ascending order; 3.0 is '3'."""
    labels = flat_labels(labels, where)
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise InputError(f"{where} has no label at index {np.isfinite(labels).argmin()}.")
    values, indices = np.unique(labels, return_inverse=True)
    if values.dtype.kind == "S":
        values = np.strings.decode(values, errors="backslashreplace")
    if values.dtype.kind == "f":
        return indices, tuple(np.format_float_positional(value + 0, trim="-") for value in values)
    return indices, tuple(map(str, values))
