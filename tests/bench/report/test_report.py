import json
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from shiftbench.report import claims, findings, page
from shiftbench.settings import studies

WOBBLE = (0.01, -0.02, 0.01)


@pytest.fixture
def without_figures(monkeypatch):
    monkeypatch.setattr(page, "gallery", lambda *_: [])


def error_of(clean, step, *, wobble=0.0, **fixed):
    """A method whose error grows by `step` with each severity, with every metric following it."""

    def figures(severity, seed):
        error = clean + step * severity + wobble * WOBBLE[seed]
        metrics = dict.fromkeys(("nll", "brier", "ece", "entropy"), error)
        return {"accuracy": 1 - error, "ece_floor": 0.01, **metrics, **fixed}

    return figures


def judged(table):
    return {judgement.number: judgement for judgement in claims.judge(table)}


def said(table, topic):
    return " ".join(next(x.sentences for x in findings.findings(table) if x.topic == topic))


def embedded(html):
    return [json.loads(x) for x in re.findall('application/json">(.*?)</script>', html)]


@pytest.mark.parametrize("as_in_the_paper", [True, False])
def test_claims_hold_in_the_papers_world_and_fail_in_its_mirror_image(file_runs, as_in_the_paper):
    def add(method, clean, step, variant="", **fixed):
        numbers = (clean, step) if as_in_the_paper else (0.9 - clean, -step)
        return file_runs(method, error_of(*numbers, **fixed), variant=variant, seeds=2)

    add("deterministic", 0.02, 0.08)
    add("temperature", 0.015, 0.08)
    add("mc_dropout", 0.02, 0.05, entropy=1 if as_in_the_paper else 0)
    add("ll_dropout", 0.02, 0.09)
    add("ll_svi", 0.02, 0.09)
    add("ensemble", 0.01, 0.04, passes=5)
    verdicts = judged(add("ensemble", 0.01, 0.03, "members=10", passes=10))
    assert verdicts["5a"].verdict == "not tested"
    assert "members=10" in verdicts["3a"].evidence[0].label
    with_svi = judged(add("svi", 0.05, 0.001))
    expected = "held" if as_in_the_paper else "not held"
    for number in ("1a", "1b", "1c", "2a", "2c", "2d", "3a", "3b", "4a", "4b", "4c"):
        assert verdicts[number].verdict == expected, number
    assert with_svi["5a"].verdict == with_svi["5b"].verdict == expected
    assert with_svi["3a"].verdict == verdicts["2b"].verdict == "not held"
    assert {verdicts[x].verdict for x in ("2e", "3c", "5c")} == {"not tested"}


def test_a_claims_figure_is_the_paired_interval_and_one_that_holds_zero_is_undecided(file_runs):
    file_runs("deterministic", error_of(0.1, 0.05, wobble=1))
    judgement = judged(file_runs("ll_svi", error_of(0.11, 0.05, wobble=2)))["4c"]
    low, high = stats.ttest_1samp(0.01 + np.array(WOBBLE), 0).confidence_interval()
    gap = judgement.evidence[0].gap
    assert (gap.mean - gap.margin, gap.mean + gap.margin) == pytest.approx((low, high))
    assert judgement.verdict == "undecided"


def test_the_fall_is_judged_up_to_90_degrees_and_must_be_every_methods(file_runs):
    accuracies = (0.6, 0.5, 0.4, 0.3, 1, 1, 1)
    fall = judged(file_runs("svi", lambda x, seed: {"accuracy": accuracies[x]}))["1a"]
    assert (fall.verdict, fall.evidence[0].gap.mean) == ("held", pytest.approx(0.3))
    fall = judged(file_runs("deterministic", error_of(0.5, -0.01)))["1a"]
    assert fall.verdict == "not held"
    assert "deterministic" in fall.evidence[0].label


def test_most_methods_suffice_for_confidence_on_notmnist(file_runs):
    def add(method, confidence):
        figures = error_of(0.1, 0, confidence=confidence)
        table = file_runs(method, figures, shift="ood/notMNIST")
        return judged(table[table.severity < 2].assign(severity=0))["5c"].verdict

    assert add("svi", 0.5) == add("deterministic", 0.9) == "not held"
    assert add("ll_svi", 0.9) == "held"


def test_one_seed_decides_nothing(file_runs):
    file_runs("deterministic", error_of(0.1, 0.1), seeds=1)
    table = file_runs("ensemble", error_of(0.01, 0.01), seeds=1)
    assert {x.verdict for x in claims.judge(table)} == {"undecided", "not tested"}
    assert "one seed" in said(table, "accuracy")
    assert not re.search("is best|clearly", said(table, "accuracy"))


def test_claims_do_not_choose_among_variants_or_speak_of_other_data(file_runs):
    file_runs("deterministic", error_of(0.1, 0.1), dataset="cars")
    for rate in (1, 2):
        table = file_runs("ll_dropout", error_of(0.2, 0.1), variant=f"rate={rate}", dataset="cars")
    assert "--best" in judged(table)["4b"].reason
    assert "another data set" in judged(table)["5a"].reason


def test_findings_claim_a_lead_only_where_the_paired_interval_does(file_runs):
    file_runs("steady", error_of(0.1, 0.05, wobble=3))
    table = file_runs("ahead", error_of(0.09, 0.05, wobble=3))
    assert "On clean data, ahead is best" in said(table, "accuracy")
    assert "ahead of steady by 0.0100 ± 0.0000" in said(table, "NLL")
    assert "worse for every method" in said(table, "accuracy")
    table = file_runs("erratic", error_of(0.1, 0.05, wobble=-3))
    assert "is best" not in said(table, "accuracy")
    assert "cannot tell it from erratic." in said(table, "accuracy")


def test_findings_and_marks_agree_where_methods_share_no_seed(file_runs):
    file_runs("behind", error_of(0.4, 0.05))
    table = file_runs("ahead", error_of(0.1, 0.05))
    table.loc[table.method == "ahead", "seed"] += 10
    assert findings.summaries(table)[0].best[0].tolist() == [True, False]
    assert "On clean data, ahead is best" in said(table, "accuracy")


def test_methods_with_one_seed_are_not_counted_as_unharmed(
    file_runs, command, tmp_path, without_figures
):
    file_runs("steady", error_of(0.1, 0.05))
    file_runs("other", error_of(0.1, 0.05))
    table = file_runs("once", error_of(0.1, 0.05), seeds=1)
    assert "worse for every method with several seeds." in said(table, "accuracy")
    command("report")
    assert "· 1 to 3 seeds ·" in (tmp_path / "results/report.html").read_text()


def test_findings_read_ece_against_its_floor(file_runs):
    table = file_runs("fine", error_of(0.011, 0.05, wobble=0.1))
    assert "No method is shown to be above" in said(table, "ECE")
    assert "miscalibrated: off." in said(file_runs("off", error_of(0.05, 0.05)), "ECE")


def test_each_data_set_has_a_section_and_regression_has_no_claims(
    file_runs, command, tmp_path, without_figures
):
    file_runs("svi", error_of(0.1, 0.05))
    file_runs("svi", lambda x, seed: {"rmse": 2 + x + seed, "nll": np.inf}, dataset="houses")
    study = studies.Study(((),), departures=("It is <made up>.",))
    studies.record(tmp_path / "results", "mine", study, ["seed=0"])
    assert command("report", "--method", "svi")[0] == 0
    html = (tmp_path / "results/report.html").read_text()
    houses, digits = embedded(html)
    assert [metric["name"] for metric in houses["metrics"]] == ["nll", "rmse"]
    means = [x["cells"][0]["mean"] for x in digits["metrics"][0]["views"][0]["columns"]]
    assert means == pytest.approx(0.9 - 0.05 * np.arange(7))
    assert html.count('id="claims-') == 1
    assert "It is &lt;made up&gt;." in html
    assert "run --study mine seed=0\nshiftbench report --results=results --method=svi" in html


def test_names_stay_text(file_runs, command, tmp_path, without_figures):
    name = "</script><u>{{ 7 * 7 }}&amp;"
    file_runs(name, error_of(0.1, 0.05), dataset=name, shift=name, variant=name)
    assert command("report")[0] == 0
    html = (tmp_path / "results/report.html").read_text()
    assert "<u>" not in html
    assert embedded(html)[0]["methods"][0]["name"] == f"{name} {name}"


def test_a_table_alone_gives_a_report_and_figures_without_jax(file_runs, tmp_path):
    file_runs("svi", lambda x, seed: {"accuracy": 1 - x / 10})
    script = (
        "import sys; from shiftbench.cli.main import main;"
        "sys.exit(main(['report', '--results', 'results/results.csv', '--output', 'out'])"
        " or 'jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    linked = re.findall('href="(figures/.*?)"', (tmp_path / "out/report.html").read_text())
    assert {(tmp_path / "out" / x).read_bytes()[:4] for x in linked} == {b"%PDF", b"\x89PNG"}


@pytest.mark.parametrize(
    ("settings", "sweeps"),
    [
        ([], [["seed=0,1", "method=a"], ["seed=0,1", "method=b", "method.size=2"]]),
        (["seed=5"], [["method=a", "seed=5"], ["method=b", "method.size=2", "seed=5"]]),
        (["method=c"], [["seed=0,1", "method=c"]]),
        (["method=c,b"], [["seed=0,1", "method.size=2", "method=b"], ["seed=0,1", "method=c"]]),
        (["method=b", "method.size=3"], [["seed=0,1", "method=b", "method.size=3"]]),
    ],
)
def test_settings_take_the_place_of_a_studys(settings, sweeps):
    study = studies.Study((("method=a",), ("method=b", "method.size=2")), ("seed=0,1",))
    assert study.sweeps(settings) == sweeps


def test_all_methods_keep_the_studys_settings_for_them():
    sweeps = studies.load("ovadia_mnist").sweeps(["method=all"])
    (sampling,) = (sweep for sweep in sweeps if "svi" in sweep[-1])
    assert "method.samples=300" in sampling
    assert "swag" in sweeps[-1][-1]


def test_a_study_skips_what_does_not_suit_and_remembers_each_command(command, tmp_path):
    (tmp_path / "own/study").mkdir(parents=True)
    (tmp_path / "own/study/mine.yaml").write_text(
        "common: [dataset=breast_cancer, train.epochs=1, severities=0]\n"
        'jobs: [["method=deterministic,tta"]]'
    )
    for settings in ([], ["method=temperature"], []):
        status, _, errors = command("run", "--study=mine", "--config-dir=own", *settings)
        assert status == 0, errors
    assert "Skipping tta" in errors
    whole = "shiftbench run --study mine --config-dir=own"
    (record,) = studies.recorded(tmp_path / "results")
    assert record.command == f"{whole}\n{whole} method=temperature"


def test_another_shift_drops_the_settings_of_the_studys_own():
    (sweep, *_) = studies.load("ovadia_cifar10").sweeps(["shift=fog"])
    assert [setting for setting in sweep if setting.startswith("shift")] == ["shift=fog"]
