"""Metrics for predictions that any model made. Nothing here imports JAX."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from shiftbench.core.problems import check_suits
from shiftbench.core.set_kinds import CLEAN, SetKind
from shiftbench.methods.calibration.calibrator import Calibrator, Uncalibrated
from shiftbench.metrics.evidence import Metric, PerExample
from shiftbench.scoring.assess import Assessor, Scorable
from shiftbench.scoring.inputs.raw import RawPredictions, RawSet
from shiftbench.scoring.inputs.read import read_call
from shiftbench.scoring.inputs.validate import checked, checked_top_label
from shiftbench.settings.options import built_in, suiting

NEED_VALIDATION = ("conformal", "referral")


def score(
    file: Any = None,
    *,
    calibrator: str | Calibrator = "none",
    metrics: str | Iterable[str | Metric] = (),
    coverage: float | None = None,
    max_error: float | None = None,
    **keywords: Any,
) -> dict[str, float]:
    """Score a prediction file, or `logits` or `probs` ([N, K] or [S, N, K]) against `labels` [N].

    The same with `val_` in front is what `calibrator` and thresholds are fitted on; without it the
    calibrator is cross-fitted, and `cross_fitted` is 1. `ood_logits` or `ood_probs` add
    `ood_auroc`. `metrics` names further ones, or is "all". docs/scoring.md has the rest.

    For regression, give `targets` [N] with `mean` and `std`, [N] or [S, N].

    `file` may be a DataFrame, or a list of .npy files. Beside it, keywords are the command's flags:
    `label="truth", probs=["p0", "p1"]` name columns, and `encoding` and the like say how to read.

    >>> score(labels=[0, 1], probs=[[0.8, 0.2], [0.6, 0.4]])["accuracy"]
    0.5
    """
    raw = read_call(file, keywords)
    chosen = choose_metrics(raw, metrics, coverage=coverage, max_error=max_error)
    return Scorer.of(raw, chosen).scored(calibrator).flat()


@dataclasses.dataclass(frozen=True)
class Scored:
    """Results under one calibrator, by set: `clean`, `NAME/SEVERITY` or `ood/NAME`."""

    assessor: Assessor
    outcomes: dict[str, PerExample]
    metrics: dict[str, dict[str, float]]
    cross_fitted: bool
    ignored: int

    def flat(self) -> dict[str, float]:
        """The clean set's metrics, and the others' with the set's name in front.

        Where there is one OOD set, its detection metrics also stand under their plain names.
        """
        flat = dict(self.metrics.get(CLEAN, {}))
        ood = [metrics for name, metrics in self.metrics.items() if SetKind.of(name) is SetKind.OOD]
        if len(ood) == 1:
            flat |= {name: value for name, value in ood[0].items() if name.startswith("ood_")}
        for set_name, metrics in self.metrics.items():
            if set_name != CLEAN:
                flat |= {f"{set_name}/{name}": value for name, value in metrics.items()}
        if self.ignored:
            flat["ignored_rows"] = self.ignored
        return flat | ({"cross_fitted": 1} if self.cross_fitted else {})


@dataclasses.dataclass(frozen=True)
class Scorer:
    """A user's checked predictions, ready to be scored under any number of calibrators.

    `kind` is what calibrators are fitted on: `probs`, unless all sets are of one other kind.
    """

    raw: RawPredictions
    metrics: Mapping[str, Metric]
    kind: str
    sets: dict[str, Scorable]
    validation: Scorable | None

    @staticmethod
    def of(raw: RawPredictions, metrics: Mapping[str, Metric]) -> "Scorer":
        """Check the values of every set."""
        kinds = {x.kind for x in (*raw.sets, raw.validation) if x}
        kind = kinds.pop() if len(kinds) == 1 else "probs"

        def check(one: RawSet) -> Scorable:
            if one.kind == "confidence":
                return checked_top_label(one)
            # A calibrator must not learn from the logits' offsets if some set lacks them.
            return checked(one, energy=kind == "logits")

        sets = {one.name: check(one) for one in raw.sets}
        return Scorer(raw, metrics, kind, sets, check(raw.validation) if raw.validation else None)

    def scored(self, calibrator: str | Calibrator) -> Scored:
        settings = named("calibrator", calibrator)
        check_suits(f"The calibrator {calibrator}", settings, self.raw.problem)
        assessor = Assessor(settings, self.metrics, self.validation, self.sets.get(CLEAN))
        results = {name: assessor.assess(test_set) for name, test_set in self.sets.items()}
        return Scored(
            assessor,
            outcomes={name: outcomes for name, (outcomes, _) in results.items()},
            metrics={name: metrics for name, (_, metrics) in results.items()},
            cross_fitted=self.validation is None and not isinstance(settings, Uncalibrated),
            ignored=self.raw.ignored,
        )


def choose_metrics(
    raw: RawPredictions,
    wanted: str | Iterable[str | Metric],
    *,
    coverage: float | None = None,
    max_error: float | None = None,
) -> dict[str, Metric]:
    """Look up metrics; `all` is those that apply. `coverage` and `max_error` each add theirs."""
    chosen: dict[str, Metric] = {}
    for item in wanted.split(",") if isinstance(wanted, str) else wanted:
        if item == "all":
            left_out = {"none", *(() if raw.validation else NEED_VALIDATION)}
            names = [name for name in suiting("metric", raw.problem) if name not in left_out]
            chosen |= {name: named("metric", name) for name in names}
        elif item != "none":
            chosen[item if isinstance(item, str) else repr(item)] = named("metric", item)
    if coverage is not None:
        chosen["conformal"] = dataclasses.replace(named("metric", "conformal"), coverage=coverage)
    if max_error is not None:
        chosen["referral"] = dataclasses.replace(named("metric", "referral"), max_error=max_error)
    for name, metric in chosen.items():
        check_suits(f"The metric {name}", metric, raw.problem)
    return chosen


def named(group: str, option: object) -> Any:
    """The built-in option of that name, or the user's own object as it is."""
    return built_in(group, option) if isinstance(option, str) else option
