"""From labelled examples to a data set: class indices, the missing splits, held-out classes."""

import dataclasses
from collections.abc import Container, Mapping, Sequence

import numpy as np

from shiftbench.core.errors import InputError, check_choice
from shiftbench.datasets import copies
from shiftbench.datasets.dataset import Dataset, Split, Task
from shiftbench.datasets.disk_cache import labelled, select
from shiftbench.datasets.leaks import UNDO, Ties

SHARES = {"test": 0.2, "validation": 0.1}
"""The fraction of the training examples that a missing split takes, drawn in this order."""

MAX_SPLIT_OFF = 10_000


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """Inputs, their labels [N] as indices into `classes`, and `where` they are, for messages."""

    inputs: Split
    labels: np.ndarray
    classes: tuple[str, ...]
    where: str


def assemble(
    parts: Mapping[str, Examples], *, mirrorable: bool, seed: int, checked: bool = False
) -> Dataset:
    """Build a data set of images from `train`, drawing `validation` and `test` if absent.

    If `checked`, copies stay on one side of a drawn split, and those in given splits are counted.
    """
    train = parts["train"]
    classes = tuple(train.classes[index] for index in np.unique(train.labels))
    if len(classes) < 2:
        raise InputError(f"{train.where} has the one class '{classes[0]}'; at least 2 are needed.")
    for part in parts.values():
        shape, wanted = part.inputs.inputs.shape[1:], train.inputs.inputs.shape[1:]
        if shape != wanted:
            raise InputError(
                f"{part.where} has examples of shape {shape}; {train.where}, {wanted}."
            )
        for name in (part.classes[index] for index in np.unique(part.labels)):
            if name not in classes:
                raise InputError(f"{part.where} has the class '{name}', but {train.where} has not.")

    splits = {name: of_classes(part, classes) for name, part in parts.items()}
    labels = np.asarray(splits["train"].labels)
    groups, notes = _copied_images(splits, train.where) if checked else (None, ())
    masks = draw(labels, np.ones(len(labels), bool), splits, seed, train.where, groups)
    splits |= {name: select(splits["train"], mask) for name, mask in masks.items()}
    task = Task.of(splits["train"], classes=classes, mirrorable=mirrorable)
    return Dataset(task, splits["train"], splits["validation"], splits["test"], notes=notes)


def _copied_images(splits: Mapping[str, Split], where: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """The ids that copies share among the training images, and notes for the user."""
    ties = Ties(copies.of_images([split.inputs for split in splits.values()]))
    part_of = np.repeat(list(splits), [len(split) for split in splits.values()])
    parts = {name: part_of == name for name in splits}
    return ties.copies[parts["train"]], ties.notes(parts, where)


def draw(
    labels: np.ndarray,
    left: np.ndarray,
    given: Container[str],
    seed: int,
    where: str,
    groups: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Divide the examples in the mask `left` into masks [N]: `train`, and splits not `given`.

    Examples with one id in `groups` [N] stay together.
    """
    if groups is not None and np.bincount(groups[left]).max() == 1:
        groups = None
    masks = {}
    for name in [x for x in SHARES if x not in given]:
        masks[name] = taken = np.zeros_like(left)
        if groups is None:
            taken[left] = stratified(labels[left], SHARES[name], seed)
            lack = f"examples of each class for a {name} split."
        else:
            taken[left] = stratified_groups(labels[left], groups[left], SHARES[name], seed)
            lack = f"subjects or distinct examples for a {name} split. {UNDO}"
        if not taken.any():
            raise InputError(f"{where} has too few {lack}")
        left = left & ~taken
    return masks | {"train": left}


def stratified(labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask [N] with `share` of each class: at least one of its examples, but never the last."""
    counts = np.bincount(labels)
    share = min(share, MAX_SPLIT_OFF / len(labels))
    wanted = np.minimum(np.maximum(np.rint(share * counts), 1), counts - 1)
    order = np.argsort(np.random.default_rng(seed).random(len(labels)))
    # NumPy sorts narrow integers by radix.
    order = order[labels.astype(np.min_scalar_type(len(counts)))[order].argsort(kind="stable")]
    chosen = np.empty(len(labels), bool)
    chosen[order] = np.arange(len(labels)) < np.repeat(counts.cumsum() - counts + wanted, counts)
    return chosen


def stratified_groups(
    labels: np.ndarray, groups: np.ndarray, share: float, seed: int
) -> np.ndarray:
    """A mask [N] of whole groups, with about `share` of each class but never all of one.

    A group's stratum is its rarest class. Each stratum gives groups in a random order until it has
    given its share, and those that would exceed the share alone come last.
    """
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rarity = np.bincount(labels).argsort(kind="stable").argsort()
    strata = np.full(len(sizes), len(rarity))
    np.minimum.at(strata, groups, rarity[labels])
    totals = np.bincount(strata, sizes)
    wanted = min(share, MAX_SPLIT_OFF / len(labels)) * totals[strata]
    turn = np.random.default_rng(seed).random(len(sizes)) + (sizes > wanted)
    last = np.zeros(len(rarity))
    np.maximum.at(last, labels, turn[groups])
    stays = np.isin(turn, last)

    order = np.lexsort((turn, stays, strata))
    before = np.empty(len(sizes))
    before[order] = sizes[order].cumsum() - sizes[order]
    before -= (totals.cumsum() - totals)[strata]
    return (~stays & ((before == 0) | (before + sizes / 2 <= wanted)))[groups]


def of_classes(examples: Examples, classes: Sequence[str]) -> Split:
    """The examples of `classes`, labelled by their position there."""
    position = {name: index for index, name in enumerate(classes)}
    labels = np.array([position.get(name, -1) for name in examples.classes])[examples.labels]
    return labelled(select(examples.inputs, labels >= 0), labels[labels >= 0])


def hold_out(data: Dataset, names: Sequence[str]) -> Dataset:
    """`data` without these classes, whose test examples become the OOD set `held_out`."""
    classes = data.task.classes
    if not classes:
        raise InputError("hold_out names classes, and regression has none.")
    for name in names:
        check_choice("class", name, classes)
    kept = tuple(name for name in classes if name not in names)
    if len(kept) < 2:
        raise InputError(f"hold_out must leave at least 2 of the {len(classes)} classes.")
    if data.without:
        return data.without(names)
    parts = [
        Examples(dataclasses.replace(x, labels=None), np.asarray(x.labels), classes, "")
        for x in (data.train, data.validation, data.test)
    ]
    train, validation, test = (of_classes(part, kept) for part in parts)
    held_out = select(parts[-1].inputs, np.isin(classes, names)[parts[-1].labels])
    if not (len(validation) and len(test) and len(held_out)):
        raise InputError(
            "hold_out needs test examples of the classes that it names, and validation and test "
            "examples of the others."
        )
    task = Task.of(train, classes=kept, mirrorable=data.task.mirrorable)
    ood = data.ood | {"held_out": held_out}
    return Dataset(task, train, validation, test, ood, data.origin, notes=data.notes)
