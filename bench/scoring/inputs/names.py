"""Which column or array holds what: by the user's word, or else by a built-in name."""

import csv
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shiftbench.core.errors import InputError

ALIASES = {
    "label": ("labels?|true_labels?", "y_true", "targets?"),
    "probs": ("probs", "prob|probas?|probability|probabilities", "y_prob[as]?"),
    "logits": ("logits", "logit"),
    "pred": ("pred(?:icted|iction)?_(?:labels?|class)", "y_pred", "predictions?", "pred(?:icted)?"),
    "confidence": ("confidences?",),
    "correct": ("correct", "is_correct"),
    "target": ("targets?", "y_true"),
    "mean": ("means?", "y_pred", "predictions?"),
    "std": ("stds?", "y_std"),
    "split": ("splits?",),
    "shift": ("shifts?",),
    "severity": ("severity",),
    "member": ("members?", "member_id"),
    "example": ("examples?|example_id",),
}
"""Earlier names go first. Letter case is free, and `_` may be a space, `.`, `-` or nothing."""

PER_CLASS = re.compile(r"(?:(logits?)|prob(?:s|a|ability)?)(?:[ _.-]|(?=\d))(.+)", re.IGNORECASE)
FORMS = (
    "Name them with --label and one of: --probs A,B,... or --logits A,B,... (one for two classes); "
    "--pred and --confidence; --mean and --std. Or give --correct and --confidence."
)


@dataclasses.dataclass(frozen=True)
class Names:
    """The user's word on their columns or arrays. `classes` are the labels of the class columns."""

    label: str | None = None
    probs: tuple[str, ...] = ()
    logits: tuple[str, ...] = ()
    pred: str | None = None
    confidence: str | None = None
    correct: str | None = None
    mean: str | None = None
    std: str | None = None
    classes: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    percent: bool = False

    def __post_init__(self) -> None:
        forms = self.probs, self.logits, self.confidence or self.correct, self.mean or self.std
        if sum(map(bool, forms)) > 1:
            raise InputError("Give only one of --probs, --logits, --confidence, and --mean/--std.")

    @staticmethod
    def of(keywords: Mapping[str, Any]) -> "Names":
        """From flags or keywords, among which may be others."""
        given: dict[str, Any] = {}
        for field in dataclasses.fields(Names):
            if (value := keywords.get(field.name)) is not None:
                text = value if field.name == "percent" else str(value)
                given[field.name] = listed(value) if field.default == () else text
        return Names(**given)

    def given(self, role: str) -> tuple[str, ...]:
        value = getattr(self, "label" if role == "target" else role, None)
        if role == "mean" and self.std:
            value = value or self.pred
        return (value,) if isinstance(value, str) else value or ()

    def pattern(self, roles: Iterable[str]) -> str:
        """Matches every name that may play one of `roles`."""
        parts = [(*map(_loose, ALIASES[x]), *map(_wildcard, self.given(x))) for x in roles]
        return "|".join(part for each in parts for part in each)

    def find(self, role: str, among: Sequence[str], where: str) -> list[str]:
        """The names that play `role`: several only for the classes' probs or logits."""
        if given := self.given(role):
            found = [name for each in given for name in _chosen(each, among, where)]
            if len(set(found)) < len(found) or (len(found) > 1 and role not in ("probs", "logits")):
                raise InputError(f"{where}{shown(found)} cannot all give the {role}.")
            return found
        taken = {name for other in ALIASES for name in self.given(other)}
        for alias in ALIASES[role]:
            pattern = re.compile(_loose(alias), re.IGNORECASE)
            found = [name for name in among if pattern.fullmatch(name) and name not in taken]
            if len(found) > 1:
                raise InputError(
                    f"{where}both '{found[0]}' and '{found[1]}' give the {role}. "
                    "Leave one out with --ignore."
                )
            if found:
                return found
        return []

    def kept(self, among: Sequence[str], where: str) -> list[str]:
        ignored = {name for each in self.ignore for name in _chosen(each, among, where)}
        return [name for name in among if name not in ignored]


def listed(value: Any) -> tuple[str, ...]:
    """The items of a sequence, or of a text such as `a,b` or `a,"b,c"`."""
    items = next(csv.reader([value])) if isinstance(value, str) else value
    return tuple(str(x).strip() for x in (items if isinstance(items, Iterable) else [items]))


def shown(names: Sequence[str], limit: int = 12) -> str:
    few = names if len(names) <= limit else [*names[: limit - 2], "...", names[-1]]
    return ", ".join(name[:40] for name in few)


def _chosen(given: str, among: Sequence[str], where: str) -> list[str]:
    if given in among:
        return [given]
    if found := list(filter(re.compile(_wildcard(given), re.IGNORECASE).fullmatch, among)):
        return found
    raise InputError(f"{where}there is no '{given[:40]}' among {shown(among, 40)}.")


def _loose(alias: str) -> str:
    return alias.replace("_", "[ _.-]?")


def _wildcard(name: str) -> str:
    return ".*".join(map(re.escape, name.split("*")))
