"""Calibrate and measure: the path that our own runs and anyone's predictions share."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.methods.calibration.calibrator import (
    Calibrator,
    Fitted,
    Uncalibrated,
    fitted_scalars,
)
from shiftbench.methods.predictions.distribution import POOLED_SCORES, Distribution, rename_clashes
from shiftbench.metrics import detection
from shiftbench.metrics.evidence import BlockedPredictions, Evidence, Metric, PerExample
from shiftbench.metrics.outcomes import Outcomes
from shiftbench.metrics.table import METRICS

RESERVED = POOLED_SCORES | {
    *METRICS,
    *("run", "dataset", "network", "method", "calibrator", "variant", "seed", "renew"),
    *("shift", "severity", "amount", "unit", "suite", "examples", "inputs", "truth", "test_set"),
    *("parameters", "passes", "train_seconds", "predict_seconds", "device"),
    *("settings", "data", "code", "command", "time", "stamp", "measured", "columns", "metric_info"),
    *("log_probs", "moments", "predicted", "doubt", "scores", "labels", "std"),
}
"""The columns and stored arrays that a user's score, fitted value or metric must not replace."""

FOLDS = 5

Scorable = BlockedPredictions[Distribution] | Outcomes
"""Top-label input has no distribution, so it is given as outcomes."""


class NoValidationData(InputError):
    """A threshold was to be chosen, and there are no rows to choose it on."""


@dataclasses.dataclass(frozen=True)
class Assessor:
    """Calibrates and measures test sets, with calibrators and thresholds fitted on `validation`.

    Without it the calibrator is cross-fitted on `clean`: each row, in any set, is calibrated by a
    fit that did not see the clean row of the same example id or, without ids, at its position.
    """

    calibrator: Calibrator
    metrics: Mapping[str, Metric]
    validation: Scorable | None
    clean: Scorable | None

    def assess(self, test_set: Scorable) -> tuple[PerExample, dict[str, float]]:
        """What happened on each example, and the metrics with the calibrator's fitted scalars."""
        outcomes, columns, _ = self.assess_by_metric(test_set)
        return outcomes, columns

    def assess_by_metric(
        self, test_set: Scorable
    ) -> tuple[PerExample, dict[str, float], dict[str, list[str]]]:
        """The same, and the names of the columns that each of `metrics` gave."""
        evidence = self.evidence(test_set)
        columns = evidence.outcomes.summary()
        if evidence.predictions is not None:
            columns |= detection.two_class_auc(evidence.predictions)
        if evidence.clean is not None:
            columns |= detection.ood_auroc(evidence.clean, evidence.outcomes)
        if self.fitted:
            scalars = fitted_scalars(self.fitted)
            columns |= rename_clashes(scalars, {*RESERVED, *columns}, prefix="calibrator")
        names = {}
        for name, metric in self.metrics.items():
            prefix = name if name.isidentifier() else "metric"
            own = rename_clashes(metric(evidence), {*RESERVED, *columns}, prefix=prefix)
            columns, names[name] = columns | own, list(own)
        return evidence.outcomes, columns, names

    def evidence(self, test_set: Scorable) -> Evidence[Distribution, PerExample]:
        if test_set is self.clean:
            return self._clean
        evidence = self._evidence(self._calibrated(test_set))
        if test_set.labels is None and self.clean is not None:
            return dataclasses.replace(evidence, clean=self._clean.outcomes)
        return evidence

    def cross_fitted_nll(self) -> float:
        """The held-out NLL of the rows that are fitted on, or NaN. Calibrators are ranked by it."""
        try:
            nll = self._evidence(self._held_out).outcomes.nll
        except InputError:
            if not self.fitted:
                raise
            return np.nan  # The whole has a fit, but a fold is too small for one.
        return np.nan if nll is None else float(nll.mean(dtype=np.float64))

    @functools.cached_property
    def fitted(self) -> Fitted | None:
        """The one fit that test sets go through; None where they need none or are cross-fitted."""
        if self.validation is None or isinstance(self.calibrator, Uncalibrated):
            return None
        return self.whole_fit

    @functools.cached_property
    def whole_fit(self) -> Fitted:
        """The fit on all of the validation data, or else of the clean data."""
        return self.calibrator.fit(*self._fitting_data)

    @property
    def _clean(self) -> Evidence[Distribution, PerExample]:
        """Not cached: evidence refers back to us, and the cycle would keep the input in memory."""
        return self._evidence(self._calibrated_clean)

    @functools.cached_property
    def _calibrated_clean(self) -> Scorable:
        assert self.clean is not None
        return self._calibrated(self.clean)

    def _calibrated(self, test_set: Scorable) -> Scorable:
        if isinstance(self.calibrator, Uncalibrated):
            return test_set
        predictions = _distributions(test_set)
        if self.fitted:
            return _apply_fits([self.fitted], np.zeros(predictions.count, int), predictions)
        fits, folds = self._cross_fits
        clean_rows = _clean_rows(predictions, _distributions(self._fitting_set))
        return _apply_fits(fits, folds[clean_rows], predictions)

    @functools.cached_property
    def _held_out(self) -> Scorable:
        """The rows that are fitted on, each calibrated by a fit that did not see it."""
        if isinstance(self.calibrator, Uncalibrated):
            return self._fitting_set
        return _apply_fits(*self._cross_fits, BlockedPredictions.of(*self._fitting_data))

    def _evidence(self, calibrated: Scorable) -> Evidence[Distribution, PerExample]:
        if isinstance(calibrated, Outcomes):
            return Evidence(calibrated, None, self._validation_evidence)
        return Evidence(calibrated.outcomes, calibrated, self._validation_evidence)

    def _validation_evidence(self) -> Evidence[Distribution, PerExample]:
        if self.validation is None:
            raise NoValidationData(
                "Conformal sets and referral choose a threshold on validation data, and there is "
                "none. Add val_labels with val_logits or val_probs, or a split column."
            )
        return self._evidence(self._held_out)

    @property
    def _fitting_set(self) -> Scorable:
        chosen = self.validation or self.clean
        if chosen is None:
            raise InputError("A calibrator needs validation data or clean data to be fitted on.")
        return chosen

    @functools.cached_property
    def _fitting_data(self) -> tuple[Distribution, np.ndarray]:
        predictions = _distributions(self._fitting_set)
        assert predictions.labels is not None
        return predictions.whole(), predictions.labels

    @functools.cached_property
    def _cross_fits(self) -> tuple[list[Fitted], np.ndarray]:
        """A fit without each fold, and each row's fold. Folds are seeded and stratified."""
        prediction, labels = self._fitting_data
        if len(labels) < 2 * FOLDS:
            raise InputError(f"Cross-fitting needs at least {2 * FOLDS} rows; got {len(labels)}.")
        order = np.lexsort(
            (np.random.default_rng(0).random(len(labels)), *prediction.strata(labels))
        )
        folds = np.argsort(order) % FOLDS
        others = (folds != fold for fold in range(FOLDS))
        return [self.calibrator.fit(prediction.rows(x), labels[x]) for x in others], folds


def _clean_rows(
    predictions: BlockedPredictions[Distribution], clean: BlockedPredictions[Distribution]
) -> np.ndarray:
    """For each row, the clean row of the same example; any will do where there is none."""
    clean_rows = np.arange(predictions.count) % clean.count
    if predictions.examples is not None and clean.examples is not None:
        _, own, theirs = np.intersect1d(predictions.examples, clean.examples, return_indices=True)
        clean_rows[own] = theirs
    return clean_rows


def _apply_fits(
    fits: list[Fitted], folds: np.ndarray, predictions: BlockedPredictions[Distribution]
) -> BlockedPredictions[Distribution]:
    """Calibrate row i with `fits[folds[i]]`."""

    def block(rows: slice) -> Distribution:
        prediction = predictions.block(rows)
        own = folds[rows]
        parameters = np.empty(prediction.parameters.shape)
        for fold in np.unique(own):
            parameters[own == fold] = prediction.rows(own == fold).calibrated(fits[fold])
        return type(prediction)(parameters, prediction.scores)

    return dataclasses.replace(predictions, block=block)


def _distributions(scorable: Scorable) -> BlockedPredictions[Distribution]:
    if isinstance(scorable, Outcomes):
        raise InputError("A calibrator needs every class's logit or probability, not only the top.")
    return scorable
