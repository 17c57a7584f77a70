"""One file of predictions before and after calibration, as `shiftbench score` presents it."""

import dataclasses
import functools
import json
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from shiftbench.core import tables
from shiftbench.core.errors import InputError
from shiftbench.core.set_kinds import CLEAN
from shiftbench.methods.calibration.calibrator import fitted_scalars
from shiftbench.metrics.table import METRICS, shown_by
from shiftbench.scoring.assess import FOLDS
from shiftbench.scoring.calibrate import Calibration
from shiftbench.scoring.inputs.labels import IGNORED
from shiftbench.scoring.scorer import Scored, Scorer

OF_MEMBERS = ("mutual_information", "epistemic_variance")
CHOSEN_BY = "cross-fitted nll"


@dataclasses.dataclass(frozen=True)
class CalibratorRanking:
    """`scored` begins with `none`. `failed` says why other calibrators could not be fitted."""

    title: str
    scorer: Scorer
    scored: dict[str, Scored]
    failed: dict[str, InputError]

    @functools.cached_property
    def ranking(self) -> dict[str, float]:
        """Cross-fitted NLL, best first, where there is a choice of calibrators."""
        if len(self.scored) == 1:
            return {}
        figures = {name: each.assessor.cross_fitted_nll() for name, each in self.scored.items()}
        known = [
            name for name in figures if not math.isnan(figures[name]) and name not in self.unfit
        ]
        if len(known) == 1 and not self.unfit:
            return {}
        return {name: figures[name] for name in sorted(known, key=figures.__getitem__)}

    @functools.cached_property
    def unfit(self) -> list[str]:
        """The calibrators that fit each class apart, if the rows that they are fitted on lack one.

        They learn that the class never occurs, which cross-fitting on the same rows rewards.
        """
        scored = self.scored.items()
        names = [x for x, each in scored if getattr(each.assessor.calibrator, "per_class", False)]
        fitting = self.scorer.raw.validation or self.scorer.raw.sets[0]
        if not names or fitting.labels is None:
            return []
        return names if len(np.unique(fitting.labels)) < fitting.values.shape[2] else []

    @property
    def best_calibrator(self) -> str:
        return next(name for name in [*self.ranking, *self.scored] if name != "none")

    def calibration(self) -> Calibration:
        """The best calibrator, fitted on all of the validation data or else of the clean data."""
        fitted = self.scored[self.best_calibrator].assessor.whole_fit
        return Calibration(fitted, self.scorer.kind, self.scorer.raw.sets[0].values.shape[2])

    def panels(self) -> dict[str, Any]:
        """The first labelled set before calibration, and after the best three calibrators."""
        before = self.scored["none"].outcomes
        name = next(name for name, outcomes in before.items() if outcomes.labels is not None)
        others = [x for x in dict.fromkeys([*self.ranking, *self.scored]) if x != "none"][:3]
        after = {f"after {x}": self.scored[x].outcomes[name] for x in others}
        return {"before calibration" if after else self.title: before[name], **after}

    def flat(self) -> dict[str, Any]:
        """With one calibrator its metrics; with several, each one's with its name in front."""
        if len(self.scored) + len(self.failed) <= 2:
            return list(self.scored.values())[-1].flat()
        flat: dict[str, Any] = dict(self.scored["none"].flat())
        for name, scored in list(self.scored.items())[1:]:
            flat |= {f"{name}/{metric}": value for metric, value in scored.flat().items()}
        flat |= {f"{name}/cross_fitted_nll": value for name, value in self.ranking.items()}
        flat |= {f"{name}/error": str(error) for name, error in self.failed.items()}
        return flat | {"recommended": next(iter(self.ranking), None)}

    def text(self) -> str:
        """The few metrics that most people want, then the requested ones, then the notes."""
        rows = {
            (test_set, name): scored.metrics[test_set]
            for test_set in self.scorer.sets
            for name, scored in self.scored.items()
        }
        members = [name for name in OF_MEMBERS if any(row.get(name) for row in rows.values())]
        shown = [name for name in METRICS if name in (*shown_by("score"), *members)]
        parts = [tables.paragraph(self._heading()), _by_set(rows, shown, self.ranking)]
        if self.scorer.metrics:
            parts.append(_by_metric(rows, leave_out=shown))
        notes = "\n".join(map(tables.paragraph, self.notes()))
        return "\n\n".join(part for part in [*parts, notes] if part)

    def notes(self) -> list[str]:
        notes = list(self.scorer.raw.notes)
        if ignored := self.scorer.raw.ignored:
            notes.append(f"Left out {ignored:,} rows whose label is {IGNORED}.")
        notes += [f"{name} could not be fitted: {error}" for name, error in self.failed.items()]
        for name, scored in self.scored.items():
            rows = sum(x.get("infinite_nll_rows", 0) for x in scored.metrics.values())
            if rows:
                after = "" if name == "none" else f" after {name}"
                notes.append(
                    f"The NLL{after} is infinite: {rows} rows give their label probability 0."
                )
            if scored.assessor.fitted and (scalars := fitted_scalars(scored.assessor.fitted)):
                values = ", ".join(f"{key} = {value:.6g}" for key, value in scalars.items())
                notes.append(f"Fitted by {name}: {values}.")
        metrics = [row for scored in self.scored.values() for row in scored.metrics.values()]
        if any("referral_share" in row and "referral_threshold" not in row for row in metrics):
            notes.append(
                "Where referral_share is 1, the validation data cannot show that any threshold "
                "meets the error rate. Raise --max-error, or use more validation data."
            )
        cross_fitted = any(scored.cross_fitted for scored in self.scored.values())
        if cross_fitted:
            notes.append(
                f"There is no validation data, so calibrators are cross-fitted over {FOLDS} folds: "
                "no row is scored by a fit that saw it."
            )
            if any(
                x.shift != CLEAN and x.labels is not None and x.examples is None
                for x in self.scorer.raw.sets
            ):
                notes.append(
                    "Shifted rows are taken to list the clean rows' examples in the same order. "
                    "If they do not, add an example column."
                )
        if self.unfit:
            notes.append(
                "Not ranked, as they fit each class apart and the rows that they are fitted on "
                f"lack a class: {', '.join(self.unfit)}."
            )
        if unranked := [x for x in self.scored if x not in ("none", *self.ranking, *self.unfit)]:
            notes.append(
                f"Not ranked, as the validation data is too small to cross-fit: "
                f"{', '.join(unranked)}."
            )
        if self.ranking:
            best = next(iter(self.ranking))
            advice = "no calibrator" if best == "none" else best
            rows_used = (
                "these rows, so its figures flatter it a little"
                if cross_fitted
                else "the validation data"
            )
            notes.append(f"Recommended: {advice}, by the lowest cross-fitted NLL on {rows_used}.")
        return notes

    def _heading(self) -> str:
        first, validation = self.scorer.raw.sets[0], self.scorer.raw.validation
        if first.kind == "confidence":
            return f"{self.title}: {len(first.values):,} examples, top label only"
        members, count, classes = first.values.shape
        regression = self.scorer.raw.problem == "regression"
        facts = [f"{count:,} examples", "regression" if regression else f"{classes:,} classes"]
        if members > 1:
            facts.append(f"{members} members")
        if validation:
            facts.append(f"{validation.values.shape[1]:,} for validation")
        return f"{self.title}: {', '.join(facts)}"


def rank_calibrators(title: str, scorer: Scorer, calibrators: Sequence[str]) -> CalibratorRanking:
    """Score under each calibrator. Those that fail are noted; if all fail, that is an error."""
    scored, failed = {"none": scorer.scored("none")}, {}
    for name in (x for x in calibrators if x != "none"):
        try:
            scored[name] = scorer.scored(name)
        except InputError as error:
            failed[name] = error
    if failed and len(scored) == 1:
        raise InputError(f"{title}: {next(iter(failed.values()))}")
    return CalibratorRanking(title, scorer, scored, failed)


def to_json(value: Any) -> str:
    """JSON has no word for infinity, but parsers read 1e999 as that; NaN becomes null."""
    words = {"Infinity": "1e999", "NaN": "null"}
    text = json.dumps(value, indent=1)
    return re.sub(r"(Infinity|NaN)(?=,?$)", lambda match: words[match[0]], text, flags=re.MULTILINE)


MetricsBySet = dict[tuple[str, str], dict[str, float]]


def _by_set(rows: MetricsBySet, shown: list[str], ranking: dict[str, float]) -> str:
    sets, calibrators = map(list, zip(*rows, strict=True))
    labels = {"test set": sets}
    if len(set(calibrators)) > 1:
        labels["calibrator"] = calibrators
    columns = {
        METRICS[name].short: [tables.number(row.get(name, math.nan)) for row in rows.values()]
        for name in shown
        if any(name in row for row in rows.values())
    }
    if ranking:
        figures = [ranking.get(name, math.nan) if x == sets[0] else math.nan for x, name in rows]
        columns[CHOSEN_BY] = [tables.number(figure) for figure in figures]
    return tables.text(labels | columns, labels=len(labels))


def _by_metric(rows: MetricsBySet, *, leave_out: list[str]) -> str:
    names = [
        x for x in dict.fromkeys(x for row in rows.values() for x in row) if x not in leave_out
    ]
    columns = {
        f"{test_set} {calibrator}".removesuffix(" none"): [
            tables.number(row.get(name, math.nan)) for name in names
        ]
        for (test_set, calibrator), row in rows.items()
    }
    return tables.text({"metric": names, **columns}, labels=1)
