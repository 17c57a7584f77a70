"""Which rows, texts or images are copies of each other.

Each function gives ids [N] from 0 to N - 1, which copies share. A natural copy, one that new data
would hold too because the inputs take few values, has an id of its own.
"""

import hashlib
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from shiftbench.datasets.dataset import to_unit_range

FEW_INPUTS, FEW_COLUMN_VALUES = 10, 100
OFTEN = 5
STOCK_PHRASE_WORDS, STOCK_PHRASE_COUNT = 3, 20


def of_rows(columns: Sequence[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """Copies among the rows that `columns`, each [N], make up."""
    ids = np.zeros(len(targets), np.int64)
    for column in columns:
        codes = numbered(column)
        ids = numbered(ids * (codes.max() + 1) + codes)
        if ids.max() == len(ids) - 1:
            return ids
    sizes = np.bincount(ids)[ids]
    by_chance = _chance_twins(columns, sizes)
    rare = by_chance < OFTEN
    explained = 2 * by_chance[rare].sum() >= (sizes[rare] - 1).sum()
    return _without_natural(ids, ~rare | explained | _recur_with_other_targets(ids, targets))


def of_texts(texts: Iterable[str]) -> np.ndarray:
    """Copies but for letter case and spacing. Empty texts and stock phrases are natural."""
    plain = [" ".join(text.lower().split()) for text in texts]
    ids = _in_order_of_appearance(plain)
    short = np.array([text.count(" ") < STOCK_PHRASE_WORDS for text in plain])
    empty = np.array([not text for text in plain])
    return _without_natural(ids, empty | (short & (np.bincount(ids)[ids] > STOCK_PHRASE_COUNT)))


def of_images(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Copies, pixel for pixel, among the images of all `parts`. Those of one colour are natural.

    Only images that share their middle line are read whole, and one at a time.
    """
    mixed = len({part.dtype for part in parts}) > 1

    def digest(pixels: np.ndarray) -> bytes:
        if mixed:
            pixels = np.rint(255 * to_unit_range(pixels)).astype(np.uint8)
        return hashlib.sha256(pixels.tobytes()).digest()

    images = [image for part in parts for image in np.asarray(part)]
    keys = [digest(image[len(image) // 2]) for image in images]
    ids, blank = _in_order_of_appearance(keys), np.zeros(len(images), bool)
    for index in np.flatnonzero(np.bincount(ids)[ids] > 1):
        keys[index] += digest(images[index])
    ids = _in_order_of_appearance(keys)
    for index in np.flatnonzero(np.bincount(ids)[ids] > 1):
        blank[index] = (images[index] == images[index][0, 0]).all()
    return _without_natural(ids, blank)


def numbered(values: np.ndarray) -> np.ndarray:
    """Codes [N] from 0 for the distinct values, of which NaN is one."""
    import pandas as pd

    return pd.factorize(values, use_na_sentinel=False)[0]


def set_apart(ids: np.ndarray, alone: np.ndarray) -> np.ndarray:
    """`ids` with a new one for each example of the mask `alone`."""
    fresh = ids.max() + 1 + np.arange(len(ids))
    return np.unique(np.where(alone, fresh, ids), return_inverse=True)[1]


def _in_order_of_appearance(keys: Iterable[Hashable]) -> np.ndarray:
    ids: dict[Hashable, int] = {}
    return np.array([ids.setdefault(key, len(ids)) for key in keys])


def _without_natural(ids: np.ndarray, natural: np.ndarray) -> np.ndarray:
    distinct = ids.max() + 1
    return set_apart(ids, natural | (distinct <= min(FEW_INPUTS, len(ids) / OFTEN)))


def _chance_twins(columns: Sequence[np.ndarray], sizes: np.ndarray) -> np.ndarray:
    """How many rows would equal each row if every column were shuffled on its own.

    In a column of many values, a row's `sizes` copies do not make its value a common one.
    """
    twins = np.full(len(sizes), len(sizes) - 1.0)
    for column in columns:
        codes = numbered(column)
        counts = np.bincount(codes)
        own = sizes if len(counts) > FEW_COLUMN_VALUES else 1
        twins *= (counts[codes] - own) / (len(sizes) - 1)
    return twins


def _recur_with_other_targets(ids: np.ndarray, targets: np.ndarray) -> bool:
    """Whether inputs recur many times and with differing targets, as a postcode's would."""
    some_target = np.empty(ids.max() + 1, targets.dtype)
    some_target[ids] = targets
    differing = np.bincount(ids, targets != some_target[ids]) > 0
    return bool(len(ids) >= 2 * OFTEN * len(differing) and differing[ids].mean() > 0.5)
