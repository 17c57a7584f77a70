"""Texts as token ids, with the vocabulary taken from the training texts."""

import collections
import itertools
import re

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.datasets.readers.table import Table
from shiftbench.datasets.tabular.columns import Encoded, commonest, holds_numbers, is_digits

PADDING, UNKNOWN, FIRST_WORD = 0, 1, 2
BETWEEN_WORDS = re.compile(r"\W+")


def encode(table: Table, name: str, train: np.ndarray, vocabulary: int, length: int) -> Encoded:
    """Ids [N, ≤ length] of each text's first words, in lower case, padded at the end.

    The vocabulary is the commonest of the words that the training rows have at least twice.
    """
    import pandas as pd

    numbers: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    words = [
        np.fromiter(map(numbers.__getitem__, _first_words(text, length)), np.int32)
        for text in texts(table, name)
    ]
    seen = list(itertools.compress(words, train))
    occurrences, known = pd.factorize(np.concatenate(seen))
    ids = np.full(len(numbers), UNKNOWN)
    common = known[commonest(np.bincount(occurrences), vocabulary)]
    if not common.size:
        raise InputError(f"{table.path}: no word occurs twice in the training texts of '{name}'.")
    ids[common] = FIRST_WORD + np.arange(len(common))
    inputs = np.full((len(words), max(map(len, seen))), PADDING, np.int32)
    for row, text in zip(inputs, words, strict=True):
        row[: len(text)] = ids[text[: len(row)]]
    return Encoded(inputs, (FIRST_WORD + len(common),), kind="text")


def texts(table: Table, name: str) -> list[str]:
    return table.frame[name].astype("string").fillna("").tolist()


def _first_words(text: str, count: int) -> list[str]:
    """The first `count` words in lower case, without splitting the rest of a long text."""
    return " ".join(BETWEEN_WORDS.split(text, count + 1)[: count + 1]).lower().split()[:count]


def is_prose(table: Table, name: str) -> bool:
    """Whether most cells differ, and most have three words or more."""
    if table.frame[name].dtype.kind != "O" or is_digits(table, name):
        return False
    codes, values = table.categories(name)
    wordy = np.array([len(value.split(maxsplit=2)) == 3 for value in values])[codes]
    return 2 * min(len(values), int(wordy.sum())) > len(codes) and not holds_numbers(table, name)
