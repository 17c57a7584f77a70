"""File a user's predictions as a run, so that they stand in tables beside the built-in methods."""

from pathlib import Path

from shiftbench.datasets.dataset import Split
from shiftbench.scoring import rows
from shiftbench.scoring.assess import Assessor
from shiftbench.scoring.inputs.validate import checked
from shiftbench.scoring.scorer import Scorer
from shiftbench.store.keys import describe, digest, flatten, key
from shiftbench.store.results import check_table
from shiftbench.store.runs import Labels, Run, provenance, run_folder, run_id


def save_run(scorer: Scorer, assessor: Assessor, labels: Labels, results_dir: Path) -> None:
    """Write the run's folder. In the tables it replaces an earlier run of the same labels."""
    check_table(results_dir)
    raw = scorer.raw
    truth = next((x.labels for x in raw.sets if x.labels is not None), None)
    settings = flatten(describe({"calibrator": assessor.calibrator}))
    settings["data"] = digest(None if truth is None else Split(truth).fingerprint)[:8]
    content = [
        (x.kind, x.values, x.labels, x.predicted, x.examples)
        for x in (*raw.sets, raw.validation)
        if x
    ]
    run_key = key(Assessor, checked, content, assessor.calibrator, vars(labels))
    run = Run(run_id(labels.method, run_key), labels, settings, {}, provenance())
    sets = [
        rows.Predicted(
            key=key(x.shift, x.severity, x.labels),
            about={"shift": x.shift, "severity": x.severity, "amount": None, "unit": ""},
            predictions=predictions,
        )
        for x, predictions in zip(raw.sets, scorer.sets.values(), strict=True)
    ]
    folder = run_folder(results_dir, run.id)
    folder.record(run, list(rows.measure(folder, assessor, sets)))
