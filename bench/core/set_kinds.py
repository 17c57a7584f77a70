"""The kinds of test set, and the names under which each kind is stored in the `shift` column."""

import enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_OOD_PREFIX = "ood/"


class SetKind(enum.IntEnum):
    """Tables list test sets in this order."""

    VALIDATION = enum.auto()
    CLEAN = enum.auto()
    SHIFTED = enum.auto()
    OOD = enum.auto()

    @classmethod
    def of(cls, stored_name: str) -> "SetKind":
        if stored_name.startswith(_OOD_PREFIX):
            return cls.OOD
        return {VALIDATION: cls.VALIDATION, CLEAN: cls.CLEAN}.get(stored_name, cls.SHIFTED)

    def stored_name(self, name: str = "") -> str:
        """`validation`, `clean`, the shift's `name`, or `ood/NAME`."""
        if self is SetKind.OOD:
            return _OOD_PREFIX + name
        return name if self is SetKind.SHIFTED else self.name.lower()

    def mask(self, table: "pd.DataFrame") -> "pd.Series":
        """Which rows of a table with a `shift` column are of this kind."""
        return kinds(table["shift"]) == self


VALIDATION, CLEAN = SetKind.VALIDATION.stored_name(), SetKind.CLEAN.stored_name()


def kinds(stored_names: "pd.Series") -> "pd.Series":
    """The kind of each stored name, as integers that compare equal to the members of `SetKind`."""
    return stored_names.map({x: SetKind.of(str(x)) for x in stored_names.unique()}).astype(int)


def bare_name(stored_name: str) -> str:
    """The name without its kind: `letters` for `ood/letters`."""
    return stored_name.removeprefix(_OOD_PREFIX)
