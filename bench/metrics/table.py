"""The table of metrics: what each column is called, which way is better, and where it is shown."""

import dataclasses
import re
from collections.abc import Mapping

from shiftbench.core.errors import InputError, check_kind

HIGHER, LOWER, NEITHER = 1, -1, 0


@dataclasses.dataclass(frozen=True)
class MetricInfo:
    """Describes the column `name` of the results.

    `label` names it in figures and the report, and `short` in the table of a single run.
    `direction` is the better side: HIGHER, LOWER or NEITHER. `compare`, `report` and `score` show a
    `headline` metric by default; `also_in` names those of them that show another one.
    """

    name: str
    label: str = ""
    short: str = ""
    direction: int = NEITHER
    headline: bool = False
    also_in: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for field in ("name", "label", "short"):
            check_kind(f"A metric's {field}", getattr(self, field), str)
        check_kind("A metric's headline", self.headline, bool)
        if self.direction not in (HIGHER, LOWER, NEITHER):
            raise InputError(
                f"The direction of {self.name} must be HIGHER, LOWER or NEITHER, from "
                f"shiftbench.metrics.table; got {self.direction!r}."
            )
        object.__setattr__(self, "label", self.label or self.name.replace("_", " "))


MetricTable = Mapping[str, MetricInfo]

METRICS: MetricTable = {
    info.name: info
    for info in (
        MetricInfo("accuracy", "accuracy", "acc", HIGHER, headline=True),
        MetricInfo("auc", "AUC", "auc", HIGHER, headline=True),
        MetricInfo("rmse", "RMSE", "rmse", LOWER, headline=True),
        MetricInfo("nll", "NLL", "nll", LOWER, headline=True),
        MetricInfo("crps", "CRPS", "crps", LOWER, headline=True),
        MetricInfo("quantile_error", short="quantile err.", direction=LOWER, also_in=("score",)),
        MetricInfo("coverage_90", "coverage of 90% intervals", "90% cover", headline=True),
        MetricInfo("width_90", short="90% width", also_in=("score",)),
        MetricInfo("aleatoric_variance", short="aleat. var."),
        MetricInfo("epistemic_variance", short="epist. var."),
        MetricInfo("brier", "Brier score", "brier", LOWER, also_in=("report", "score")),
        MetricInfo("ece", "ECE", "ece", LOWER, headline=True),
        MetricInfo("mce", short="mce", direction=LOWER),
        MetricInfo("confidence", short="conf"),
        MetricInfo("entropy", short="total entr.", also_in=("score",)),
        MetricInfo("expected_entropy", short="expec. entr."),
        MetricInfo("mutual_information", short="mutual info"),
        MetricInfo("ood_auroc", "OOD AUROC", "ood auroc", HIGHER, headline=True),
        MetricInfo("val_nll", direction=LOWER),
        *map(MetricInfo, ("coverage_50", "coverage_95", "width_50", "width_95")),
        *map(MetricInfo, ("ece_floor", "infinite_nll_rows")),
    )
}
"""The metrics that are measured without being requested, in the order in which they are shown."""

FAMILIES = {
    r".*(auroc|aupr).*|brier_(skill|resolution)": HIGHER,
    r"brier_(per_class|reliability)|ece(?!_floor).*|aurc|.*fpr95.*|.*_seconds": LOWER,
}
"""The direction of the other columns, whose names depend on settings and on a method's scores."""

LEADING_COLUMNS = (
    *("accuracy", "nll", "brier", "ece", "mce", "entropy", "mutual_information", "confidence"),
    *("expected_entropy", "ood_auroc", "auc"),
)
"""The file format of results.csv: it always has these metrics, first and in this order."""


def describe(name: str, table: MetricTable = METRICS) -> MetricInfo:
    """The entry of any column. One that `table` lacks takes the direction of its family."""
    if name in table:
        return table[name]
    direction = sum(side for pattern, side in FAMILIES.items() if re.fullmatch(pattern, name))
    return MetricInfo(name, direction=direction)


def declared_by(metric: object) -> list[MetricInfo]:
    """The entries in the optional attribute `metric_info` of a user's metric."""
    entries = getattr(metric, "metric_info", ())
    if not (isinstance(entries, list | tuple) and all(isinstance(x, MetricInfo) for x in entries)):
        raise InputError(f"A metric's metric_info must be a list of MetricInfo; got {entries!r}.")
    return list(entries)


def shown_by(command: str, table: MetricTable = METRICS) -> list[str]:
    """The metrics that `compare`, `report` or `score` shows by default, where they apply."""
    return [name for name, info in table.items() if info.headline or command in info.also_in]
