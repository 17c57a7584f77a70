"""Rows as a source has them, and the settings that say how to read them."""

import dataclasses
import re
from collections.abc import Mapping

from shiftbench.core.errors import InputError, check_choice, check_count
from shiftbench.datasets.readers.table import Dialect, Table

MAX_VALUES = 2**28
NAMES = ("target", "text", "shift_column", "split_column", "group", "sheet", "encoding")
LISTS = ("numeric", "categorical", "drop", "shift_values", "missing")

SUBJECT = re.compile(
    r"(?i:(.*[-_ .])?(id|uid|uuid|guid)|.+[-_ .]key|id[-_ .].+"
    r"|(subject|patient|participant|person|user|customer|speaker)"
    r"[-_ .]?(id|no|nr|nbr|number|code|name|#)?"
    r"|(u?subj|sub|pt|pat|case|study|site|enc|hh|[eprs])id|mrn)"
    r"|.*[a-z](Id|ID)"
)
"""The names of columns that may say whose row it is."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """The `dataset.*` settings that say how to read rows; docs/tables-and-text.md has each."""

    target: str | None = None
    task: str | None = None
    text: str | None = None
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    shift_column: str | None = None
    shift_values: tuple[str, ...] = ()
    split_column: str | None = None
    group: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    quotes: str | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()
    vocabulary: int = 30_000
    length: int = 250
    split_seed: int = 0

    def __post_init__(self) -> None:
        # On the command line, a name such as 2019 is a number, and one name needs no brackets.
        for key in NAMES:
            if (name := getattr(self, key)) is not None:
                object.__setattr__(self, key, str(name))
        for key in LISTS:
            given = getattr(self, key)
            names = given if isinstance(given, tuple) else (given,)
            object.__setattr__(self, key, tuple(dict.fromkeys(map(str, names))))
        if self.task is not None:
            check_choice("dataset.task", self.task, ("classification", "regression"))
        if (self.shift_column is None) != (not self.shift_values):
            raise InputError("dataset.shift_column and dataset.shift_values need each other.")
        if both := set(self.numeric) & set(self.categorical):
            raise InputError(f"'{min(both)}' cannot be both numeric and categorical.")
        check_count("dataset.vocabulary", self.vocabulary, max_value=1_000_000)
        check_count("dataset.length", self.length, max_value=10_000)
        check_count("dataset.split_seed", self.split_seed, min_value=0, max_value=2**32 - 1)

    @property
    def declared(self) -> tuple[str, ...]:
        """The columns that are inputs on the user's word."""
        return (*self.numeric, *self.categorical)

    @property
    def dialect(self) -> Dialect:
        return Dialect(
            self.encoding, self.decimal, self.quotes, self.sheet, self.missing, as_flags=False
        )

    @property
    def codes(self) -> re.Pattern[str]:
        """Matches the columns whose cells are names, even where they look like numbers."""
        classes = None if self.task == "regression" else self.target
        named = (classes, self.text, self.shift_column, self.split_column, self.group)
        names = map(re.escape, (*filter(None, named), *self.categorical))
        return re.compile("|".join((SUBJECT.pattern, *names)))


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """A table, with the source's own `target` and `text` columns, which settings may override.

    `sizes` counts the rows of each split, in order, where the source comes with splits. A
    user's rows are `checked` for leaks; a published benchmark's are taken as they are.
    """

    table: Table
    target: str | None = None
    text: str | None = None
    sizes: Mapping[str, int] = dataclasses.field(default_factory=dict)
    checked: bool = False
