"""Which label each column of probabilities or logits stands for."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence

from shiftbench.core.errors import InputError
from shiftbench.scoring.inputs.labels import identity, number, positions
from shiftbench.scoring.inputs.names import PER_CLASS, shown

NEGATIVE = (0.0, -1.0, "negative", "neg", "no")
POSITIVE = (1.0, "positive", "pos", "yes")
NEGATION = r"(?:not?|non|in|un)[ _.-]?"


@dataclasses.dataclass(frozen=True)
class Match:
    """The label of each column. `how` tells the user what was done, unless names settled it."""

    classes: tuple[str, ...]
    how: str = ""

    def notes(self, where: str) -> list[str]:
        return [f"{where}{self.how}. --classes sets another order."] if self.how else []


def class_name(column: str) -> str:
    """`cat`, for `prob_cat`."""
    return match[2] if (match := PER_CLASS.fullmatch(column)) else column


def match_columns(columns: Sequence[str], labels: Sequence[str], where: str) -> Match:
    """By name, by the meaning of yes and no, or by position where no name speaks against it."""
    if len(columns) == 1:
        return match_binary(columns[0], labels, where)
    names = tuple(map(class_name, columns))
    readings = [x for x in _readings(names) if len(set(x)) == len(x)]
    if not readings:
        raise InputError(f"{where}two of {shown(columns)} are the same class; see --ignore.")
    found = {x: sum(index >= 0 for index in positions(labels, x)) for x in readings}
    best = max(found, key=found.__getitem__)
    if found[best] or all(number(name) is not None for name in names):
        return Match(best)
    pair = _negative_first(labels)
    if pair and (own := next(filter(None, map(_negative_first, readings)), None)):
        reading = next(x for x in readings if set(x) == set(own))
        classes = tuple(pair[own.index(name)] for name in reading)
        return Match(classes, f"labels were matched by meaning: {_pairs(classes, columns)}")
    indices = tuple(map(str, range(len(columns))))
    if max(positions(labels, indices), default=-1) < 0:
        return Match(readings[0])
    signs = [identity(x) in POSITIVE for x in names if identity(x) in (*NEGATIVE, *POSITIVE)]
    if signs == [True, False]:
        raise InputError(
            f"{where}the names {shown(columns)} run against the order of numbered labels. "
            "List the columns' labels in order with --classes."
        )
    return Match(indices, f"labels were matched by position: {_pairs(indices, columns)}")


def match_unnamed(count: int, labels: Sequence[str], where: str) -> Match:
    """For columns without names: labels are positions, or else names in sorted order."""
    indices = tuple(map(str, range(count)))
    if not labels or any(isinstance(identity(label), float) for label in labels):
        return Match(indices)
    if len(labels) != count:
        raise InputError(
            f"{where}the {count} columns have no names, and there are {len(labels)} labels "
            f"({shown(labels)}). List the columns' labels in order with --classes."
        )
    classes = tuple(sorted(labels))
    return Match(classes, f"labels were matched to columns in sorted order: {shown(classes)}")


def match_binary(column: str, labels: Sequence[str], where: str) -> Match:
    """Two classes, of which the second is the one that a binary model's `column` is about."""
    signed = _negative_first(labels)
    pair = signed or tuple({identity(label): label for label in labels}.values())
    if len(pair) != 2:
        raise InputError(
            f"{where}'{column}' alone gives two classes, but the labels are {shown(labels)}. "
            "Name a column for each class with --probs or --logits, the two labels with "
            "--classes, or the predicted class's probability with --confidence."
        )
    name = class_name(column)
    # The whole name, and then ever shorter endings: `.pred_not_spam`, `not_spam`, `spam`.
    for start in re.finditer(r"^|(?<=[ _.-])|(?<=^p)(?=\d)", name):
        ending = name[start.start() :]
        (index,) = positions([ending], pair)
        if index >= 0 and not re.search(rf"(?i)(^|[ _.-]){NEGATION}$", name[: start.start()]):
            return Match((pair[1 - index], pair[index]))
    if not signed:
        raise InputError(
            f"{where}'{column}' does not say whether it is for {pair[0]} or for {pair[1]}. "
            f"If it is for {pair[1]}, give --classes {pair[0]},{pair[1]}."
        )
    negative = identity(name) in NEGATIVE or re.match(r"(?i)(not?|non)[ _.-]", name)
    classes = signed[::-1] if negative else signed
    return Match(classes, f"'{column}' was read as that of label {classes[1]}")


def match_given(classes: Sequence[str], count: int, where: str) -> Match:
    if len(set(classes)) != len(classes) or len(classes) != max(count, 2):
        raise InputError(
            f"{where}--classes must list {max(count, 2)} different labels; got {shown(classes)}."
        )
    return Match(tuple(classes))


def _readings(names: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The names; less the words that all begin or end with; and the one number in each."""
    yield names
    if all(number(name) is not None for name in names):
        return
    head, tail = _common_start(names), _common_start([name[::-1] for name in names])
    starts, ends = ([0, *(x.end() for x in re.finditer(r"[\W_]", part))] for part in (head, tail))
    for start in starts:
        for end in ends:
            yield tuple(name[start : len(name) - end] for name in names)
    numbers = [re.findall(r"\d+", name[starts[-1] : len(name) - ends[-1]]) for name in names]
    if all(len(each) == 1 for each in numbers):
        yield tuple(each[0] for each in numbers)


def _common_start(names: Sequence[str]) -> str:
    shared = itertools.takewhile(lambda x: len(set(x)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in shared)


def _negative_first(names: Sequence[str]) -> tuple[str, ...] | None:
    """The names as (no, yes), if they are such a pair. 0 and 1 imply each other."""
    spelt = {identity(name): name for name in names}
    if spelt.keys() <= {0.0, 1.0}:
        return spelt.get(0.0, "0"), spelt.get(1.0, "1")
    if len(spelt) == 2:
        for no, yes in (list(spelt), list(spelt)[::-1]):
            negates = re.fullmatch(NEGATION + re.escape(str(yes)), str(no))
            if negates or (no in NEGATIVE and yes in POSITIVE):
                return spelt[no], spelt[yes]
    return None


def _pairs(classes: Sequence[str], columns: Sequence[str]) -> str:
    return shown([f"{label} is {name}" for label, name in zip(classes, columns, strict=True)], 6)
