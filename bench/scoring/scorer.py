"""Metrics for predictions that any model made. Nothing here imports JAX."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from shiftbench.core.errors import InputError
from shiftbench.core.problems import check_suits
from shiftbench.methods.calibration.calibrator import Calibrator, Uncalibrated
from shiftbench.metrics.evidence import Metric
from shiftbench.metrics.outcomes import Outcomes
from shiftbench.scoring.assess import Assessor, Scorable
from shiftbench.scoring.inputs.raw import RawPredictions, RawSet
from shiftbench.scoring.inputs.read import from_arrays, read_predictions
from shiftbench.scoring.inputs.validate import checked
from shiftbench.settings.options import built_in, suiting

NEED_VALIDATION = ("conformal", "referral")


def score(
    file: str | PathLike[str] | None = None,
    *,
    calibrator: str | Calibrator = "none",
    metrics: str | Iterable[str | Metric] = (),
    coverage: float | None = None,
    max_error: float | None = None,
    **arrays: ArrayLike,
) -> dict[str, float]:
    """Score a prediction file, or `logits` or `probs` ([N, K] or [S, N, K]) against `labels` [N].

    The same with `val_` in front is what `calibrator` and thresholds are fitted on; without it the
    calibrator is cross-fitted, and `cross_fitted` is 1. `ood_logits` or `ood_probs` add
    `ood_auroc`. `metrics` names further ones, or is "all". docs/scoring.md has the rest.

    For regression, give `targets` [N] with `mean` and `std`, [N] or [S, N].

    >>> score(labels=[0, 1], probs=[[0.8, 0.2], [0.6, 0.4]])["accuracy"]
    0.5
    """
    if (file is None) == (not arrays):
        raise InputError("Give either a file, or labels= with logits= or probs=.")
    given = from_arrays(arrays) if file is None else read_predictions(Path(file))
    chosen = choose_metrics(given, metrics, coverage=coverage, max_error=max_error)
    return Scorer(given, chosen).scored(calibrator).flat()


@dataclasses.dataclass(frozen=True)
class Scored:
    """Results under one calibrator, by set: `clean`, `NAME/SEVERITY` or `ood/NAME`."""

    assessor: Assessor
    outcomes: dict[str, Outcomes]
    metrics: dict[str, dict[str, float]]
    cross_fitted: bool

    def flat(self) -> dict[str, float]:
        """The clean set's metrics, and the others' with the set's name in front.

        Where there is one OOD set, its detection metrics also stand under their plain names.
        """
        flat = dict(self.metrics.get("clean", {}))
        ood = [metrics for name, metrics in self.metrics.items() if name.startswith("ood/")]
        if len(ood) == 1:
            flat |= {name: value for name, value in ood[0].items() if name.startswith("ood_")}
        for set_name, metrics in self.metrics.items():
            if set_name != "clean":
                flat |= {f"{set_name}/{name}": value for name, value in metrics.items()}
        return flat | ({"cross_fitted": 1} if self.cross_fitted else {})


@dataclasses.dataclass(frozen=True)
class Scorer:
    """A user's predictions, ready to be scored under any number of calibrators."""

    given: RawPredictions
    metrics: Mapping[str, Metric]

    @functools.cached_property
    def sets(self) -> dict[str, Scorable]:
        return {
            f"{x.shift}/{x.severity}" if x.severity else x.shift: self._checked(x)
            for x in self.given.sets
        }

    @functools.cached_property
    def validation(self) -> Scorable | None:
        given = self.given.validation
        return None if given is None else self._checked(given)

    def scored(self, calibrator: str | Calibrator) -> Scored:
        settings = named("calibrator", calibrator)
        check_suits(f"The calibrator {calibrator}", settings, self.given.problem)
        assessor = Assessor(settings, self.metrics, self.validation, self.sets.get("clean"))
        results = {name: assessor.assess(test_set) for name, test_set in self.sets.items()}
        return Scored(
            assessor,
            outcomes={name: outcomes for name, (outcomes, _) in results.items()},
            metrics={name: metrics for name, (_, metrics) in results.items()},
            cross_fitted=self.validation is None and not isinstance(settings, Uncalibrated),
        )

    @property
    def kind(self) -> str:
        """What calibrators read: they must not learn from logits' offsets that some set lacks."""
        kinds = {x.kind for x in (*self.given.sets, self.given.validation) if x}
        return kinds.pop() if kinds in ({"logits"}, {"gaussian"}) else "probs"

    def _checked(self, given: RawSet) -> Scorable:
        return checked(given, energy=self.kind == "logits")


def choose_metrics(
    given: RawPredictions,
    wanted: str | Iterable[str | Metric],
    *,
    coverage: float | None = None,
    max_error: float | None = None,
) -> dict[str, Metric]:
    """`all` stands for those that `given` allows. A setting brings its metric with it."""
    chosen: dict[str, Metric] = {}
    for item in wanted.split(",") if isinstance(wanted, str) else wanted:
        if item == "all":
            left_out = {"none", *(() if given.validation else NEED_VALIDATION)}
            names = [name for name in suiting("metric", given.problem) if name not in left_out]
            chosen |= {name: named("metric", name) for name in names}
        elif item != "none":
            chosen[item if isinstance(item, str) else repr(item)] = named("metric", item)
    if coverage is not None:
        chosen["conformal"] = dataclasses.replace(named("metric", "conformal"), coverage=coverage)
    if max_error is not None:
        chosen["referral"] = dataclasses.replace(named("metric", "referral"), max_error=max_error)
    for name, metric in chosen.items():
        check_suits(f"The metric {name}", metric, given.problem)
    return chosen


def named(group: str, option: object) -> Any:
    """The built-in option of that name, or the user's own object as it is."""
    return built_in(group, option) if isinstance(option, str) else option
