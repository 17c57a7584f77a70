"""From predictions to the rows of a run folder, with what happened on each example."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from shiftbench.core.set_kinds import VALIDATION
from shiftbench.methods.predictions.distribution import rename_clashes
from shiftbench.metrics.evidence import BlockedPredictions, Metric
from shiftbench.metrics.table import declared_by
from shiftbench.scoring.assess import RESERVED, Assessor, Scorable
from shiftbench.store.keys import digest, fingerprint
from shiftbench.store.runs import Row, RunFolder


@dataclasses.dataclass(frozen=True)
class Predicted:
    """A test set before calibration. `about` holds the row's columns that are no metrics."""

    key: str
    about: dict[str, Any]
    predictions: Scorable


def measure(folder: RunFolder, assessor: Assessor, sets: Iterable[Predicted]) -> Iterator[Row]:
    """Yield a row for each set, one set at a time. A stored row's other metrics are kept."""
    common: Row = {}
    if isinstance(assessor.validation, BlockedPredictions):
        common["val_nll"] = assessor.cross_fitted_nll()
        arrays = {"labels": assessor.validation.labels, **assessor.validation.whole().arrays()}
        folder.put_examples(VALIDATION, arrays)
    stored, keys = folder.rows(), metric_keys(dict(assessor.metrics))
    for item in sets:
        outcomes, columns, names = assessor.assess_by_metric(item.predictions)
        folder.put_examples(item.key, outcomes.arrays())
        before = stored.get(item.key, {})
        earlier = before.get("columns", {})
        outdated = {column for name in names for column in earlier.get(name, ())}
        before = {column: value for column, value in before.items() if column not in outdated}
        measured = before.get("measured", {}) | keys
        identity = {"test_set": item.key, "examples": len(outcomes.predicted), "measured": measured}
        identity["columns"] = earlier | names
        identity["truth"] = _truth(outcomes.labels)
        if declared := before.get("metric_info", {}) | _declarations(assessor):
            identity["metric_info"] = declared
        yield before | identity | columns | item.about | common


def _truth(labels: np.ndarray | None) -> str | None:
    """A hash of a test set's labels that no order of rows or classes, or rounding, changes."""
    if labels is None:
        return None
    if labels.dtype.kind == "f":
        return f"#{digest(f'{np.ptp(labels):.2g} {np.abs(labels).mean():.2g}')[:6]}"
    return f"#{digest(sorted(filter(None, np.bincount(labels).tolist())))[:6]}"


def _declarations(assessor: Assessor) -> Row:
    """What the metrics declare of their columns, under the names that those get in a row."""
    declared: Row = {}
    for name, metric in assessor.metrics.items():
        own = {info.name: dataclasses.asdict(info) for info in declared_by(metric)}
        prefix = name if name.isidentifier() else "metric"
        declared |= rename_clashes(own, {*RESERVED, *declared}, prefix=prefix)
    return declared


def metric_keys(metrics: dict[str, Metric]) -> dict[str, str]:
    """Hash each metric. Rows store the hashes, so that a changed metric is measured again."""
    return {name: fingerprint(metric).code for name, metric in metrics.items()}
