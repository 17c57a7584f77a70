"""Examples that must stay in one split, and what the user's own splits share of them."""

import dataclasses
import itertools
from collections.abc import Mapping

import numpy as np

from shiftbench.core.errors import InputError

NONE = "none"
"""The value that turns `dataset.group` or `dataset.split_column` off."""

UNDO = f"dataset.group={NONE} takes all examples as independent."


@dataclasses.dataclass(frozen=True, eq=False)
class Ties:
    """Ids [N] that `copies` share, and those of the `subjects` that each named column holds."""

    copies: np.ndarray
    subjects: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def groups(self, pool: np.ndarray, where: str) -> np.ndarray:
        """Ids [N] that join the examples of the mask `pool` through any chain of ties."""
        tying = [ids[pool] for ids in (self.copies, *self.subjects.values()) if _tied(ids[pool])]
        groups = np.arange(len(pool))
        if tying:
            groups[pool] = tying[0] if len(tying) == 1 else _components(tying)
        if len(self.subjects) > 1 and 2 * np.bincount(groups[pool]).max() > pool.sum():
            raise InputError(
                f"{where}: together, {' and '.join(self.subjects)} link most rows, so no split "
                f"keeps each on one side. Choose one, as in dataset.group={min(self.subjects)}. "
                f"{UNDO}"
            )
        return groups

    def notes(self, parts: Mapping[str, np.ndarray], where: str) -> tuple[str, ...]:
        """What the given `parts`, masks [N], share, and what drawing the others keeps together.

        A test split that is mostly training data is refused.
        """
        notes = []
        order = [name for name in ("train", "validation", "test") if name in parts]
        for first, second in itertools.combinations(order, 2):
            seen, judged, total = parts[first], parts[second], parts[second].sum()
            if shared := np.isin(self.copies[judged], self.copies[seen]).sum():
                found = (
                    f"{where}: {shared:,} of the {total:,} {second} examples are copies of "
                    f"examples in the {first} split."
                )
                if (first, second) == ("train", "test") and 2 * shared > total:
                    raise InputError(
                        f"{found} Remove them, or leave the test split out to have one drawn. "
                        f"If such copies are natural, {UNDO}"
                    )
                notes.append(found)
            for name, ids in self.subjects.items():
                if shared := np.isin(ids[judged], ids[seen]).sum():
                    notes.append(
                        f"{where}: {shared:,} of the {total:,} {second} rows share their "
                        f"'{name}' with the {first} split."
                    )
        told = [f"'{name}' names subjects, and is no input." for name in self.subjects]
        if len(parts) < 3:
            told = [f"{x} Each subject's rows stay on one side of a drawn split." for x in told]
            if count := _tied(self.copies[parts["train"]]):
                told.append(
                    f"{count:,} examples have copies, which stay on one side of a drawn split."
                )
        return (*notes, f"{where}: {' '.join(told)} {UNDO}") if told else tuple(notes)


def _tied(ids: np.ndarray) -> int:
    """How many examples share their id with another."""
    counts = np.bincount(ids)
    return int(counts[counts > 1].sum())


def _components(ties: list[np.ndarray]) -> np.ndarray:
    """Connected components of the graph that links each example to the first with its id."""
    from scipy.sparse import coo_array, csgraph

    count = len(ties[0])
    firsts = []
    for ids in ties:
        _, first, inverse = np.unique(ids, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    links = np.tile(np.arange(count), len(ties)), np.concatenate(firsts)
    graph = coo_array((np.ones(len(links[0]), bool), links), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]
