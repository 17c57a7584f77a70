import io
import subprocess
import sys

import pandas as pd
import pytest

import shiftbench
from shiftbench.figures import severity
from shiftbench.figures.gallery import gallery
from shiftbench.metrics.table import HIGHER, LOWER, METRICS, MetricInfo
from shiftbench.report import findings, page
from shiftbench.store.results import metric_table

QUICK = ("train.epochs=1", "network=mlp", "ood=none", "shift=[rotation]", "severities=[1]")
LABEL = "<b>$errors$"


def declaring(entries):
    def errors(evidence):
        rate = float(1 - evidence.outcomes.correct.mean())
        return {"error_rate": rate, "nll": 7.0, "undeclared": rate}

    errors.metric_info = entries
    return {"mine": errors}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    entries = [
        MetricInfo("error_rate", LABEL, direction=LOWER, headline=True),
        MetricInfo("nll", direction=HIGHER),
    ]
    jobs = ("method=deterministic,temperature", "seed=0,1", f"results_dir={folder}")
    shiftbench.run(*QUICK, *jobs, metric=declaring(entries))
    return folder


@pytest.mark.parametrize("source", [".", "results.csv"])
def test_a_later_process_shows_the_metric_by_default_and_marks_the_best(folder, source):
    command = [sys.executable, "-m", "shiftbench", "compare", "--format=csv", "--results", source]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    cells = pd.read_csv(io.StringIO(output))
    assert list(cells.metric.unique()) == ["accuracy", "nll", "ece", "error_rate"]
    best = cells.groupby("metric").best.agg(list)
    assert any(best["error_rate"]) and best["error_rate"] == best["accuracy"]


def test_figures_and_the_report_use_its_label_and_direction(folder, tmp_path, monkeypatch):
    results = shiftbench.load_results(folder)
    assert severity.against_severity(results, "error_rate").axes[0].get_ylabel() == f"{LABEL} ↓"
    assert f"{LABEL} under shift" in [entry.title for entry in gallery(results, None)]
    (finding,) = (x for x in findings.findings(results) if x.topic == LABEL)
    assert "lowest mean" in finding.sentences[0]
    monkeypatch.setattr(page, "gallery", lambda *_: [])
    html = page.write(results, tmp_path).read_text()
    assert LABEL not in html and "&lt;b&gt;$errors$" in html


def test_an_entry_follows_its_renamed_column(folder):
    table = metric_table(shiftbench.load_results(folder))
    assert (table["nll"], table["mine_nll"].direction) == (METRICS["nll"], HIGHER)


def test_the_newest_entry_holds_for_all_runs(tmp_path):
    for seed, label in ((1, "old"), (0, "new")):
        metric = declaring([MetricInfo("error_rate", label)])
        shiftbench.run(*QUICK, f"seed={seed}", f"results_dir={tmp_path}", metric=metric)
    results = shiftbench.load_results(tmp_path)
    assert metric_table(results.query("seed == 1"))["error_rate"].label == "new"
    assert "renew" not in results


def test_faulty_entries_are_refused_before_any_work(tmp_path):
    with pytest.raises(shiftbench.InputError, match="list of MetricInfo"):
        shiftbench.run(f"results_dir={tmp_path}", metric=declaring({"error_rate": LOWER}))
    assert not list(tmp_path.iterdir())


def test_a_damaged_column_is_named(folder):
    with pytest.raises(shiftbench.InputError, match="metric_info"):
        metric_table(shiftbench.load_results(folder).assign(metric_info="{"))
