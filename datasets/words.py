"""Texts as token ids, with the vocabulary taken from the training texts."""

import collections
import itertools
import re

import numpy as np

from shiftbench.datasets.columns import Encoded, holds_numbers
from shiftbench.datasets.errors import InputError
from shiftbench.datasets.table import Table

PADDING, UNKNOWN, FIRST_WORD = 0, 1, 2
WORD = re.compile(r"\w+")


def encode(table: Table, name: str, train: np.ndarray, *, vocabulary: int, length: int) -> Encoded:
    """Ids [N, ≤ length] of each text's first words, in lower case, padded at the end.

    The vocabulary is the commonest of the words that the training rows have at least twice.
    """
    texts = [
        [word[0].lower() for word in itertools.islice(WORD.finditer(text), length)]
        for text in table.frame[name].astype("string").fillna("").tolist()
    ]
    seen = list(itertools.compress(texts, train))
    counts = collections.Counter(itertools.chain.from_iterable(seen))
    common = [word for word, count in counts.most_common(vocabulary) if count > 1]
    if not common:
        raise InputError(f"{table.path}: no word occurs twice in the training texts of '{name}'.")
    ids = {word: index for index, word in enumerate(common, FIRST_WORD)}
    inputs = np.full((len(texts), max(map(len, seen))), PADDING, np.int32)
    for row, text in zip(inputs, texts, strict=True):
        row[: len(text)] = [ids.get(word, UNKNOWN) for word in text[: len(row)]]
    return Encoded(inputs, (FIRST_WORD + len(common),))


def is_prose(table: Table, name: str) -> bool:
    """Whether most cells differ, and most have three words or more."""
    if table.frame[name].dtype.kind != "O":
        return False
    codes, values = table.categories(name)
    wordy = np.array([len(value.split(maxsplit=2)) == 3 for value in values])[codes]
    return 2 * min(len(values), int(wordy.sum())) > len(codes) and not holds_numbers(table, name)
