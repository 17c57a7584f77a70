import io
import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import shiftbench
from shiftbench.comparison import intervals
from shiftbench.metrics import calibration
from shiftbench.store import results
from shiftbench.store.runs import Labels, Run, run_folder, run_id


@pytest.fixture
def add(tmp_path):
    """Files a run with one accuracy on clean data, or with the given rows."""
    count = itertools.count()

    def add(
        method,
        seed,
        accuracy,
        *,
        variant="",
        folder="results",
        code="c",
        inputs="i",
        rows=({},),
        **settings,
    ):
        labels = Labels("digits", "lenet", method, "none", variant, seed)
        run = Run(run_id(method, str(next(count))), labels, settings, {method: code}, {})
        clean = {"shift": "clean", "severity": 0, "amount": None, "unit": "", "suite": ""}
        clean |= {"accuracy": accuracy, "inputs": inputs}
        stored = [clean | {"test_set": str(index)} | row for index, row in enumerate(rows)]
        folder = run_folder(tmp_path / folder, run.id)
        folder.record(run, stored)
        return folder

    return add


@pytest.fixture
def cells(command):
    def cells(*flags):
        status, output, errors = command("compare", "--format", "csv", *flags)
        assert status == 0, errors
        return pd.read_csv(io.StringIO(output))

    return cells


def corrupted(**accuracies):
    return [
        {"shift": name, "severity": x, "amount": x, "suite": "corruptions", "accuracy": value}
        for name, values in accuracies.items()
        for x, value in enumerate(values, 1)
    ]


def test_cells_are_means_with_student_intervals_and_name_missing_seeds(add, command, cells):
    values = [0.5, 0.6, 0.9]
    for seed, value in enumerate(values):
        add("a", seed, value)
    add("b", 0, 0.25)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert f"0.6667 ± {(high - low) / 2:.4f}  0.2500 (1)" in command("compare")[1]
    assert f"0.6667 ± {stats.sem(values):.4f}" in command("compare", "--standard-error")[1]
    first = cells().iloc[0]
    assert (first.low, first.high, first.standard_error) == pytest.approx(
        (low, high, stats.sem(values))
    )


def test_bold_marks_the_best_and_its_equals_but_never_one_seed(add, command, cells):
    runs = {
        "best": [0.9, 0.8, 0.7],
        "close": [0.8, 0.85, 0.7],
        "behind": [0.89, 0.791, 0.689],
        "lone": [0.79],
    }
    for method, values in runs.items():
        for seed, value in enumerate(values):
            add(method, seed, value)
    for seed, value in ((7, 0.1), (8, 0.11)):
        add("other_seeds", seed, value)
    assert set(cells().query("best").method) == {"best", "close"}
    assert command("compare", "--format", "markdown")[1].count("**0.") == 2
    add("lucky", 0, 0.99)
    assert not cells().best.any()


def test_a_line_that_one_seed_leads_says_why_it_has_no_marks(add, command):
    for seed, method in itertools.product(range(2), "ab"):
        add(method, seed, 0.5 + seed / 10)
    assert "Nothing is marked" not in command("compare")[1]
    add("c", 0, 0.9)
    assert "Nothing is marked" in command("compare")[1]


def test_the_reference_need_not_pass_the_filter_nor_have_every_metric_or_seed(add, command, cells):
    for seed in range(2):
        add("a", seed, 0.5, rows=[{"ece": 0.1}])
        add("b", seed, 0.5, rows=[{"ece": 0.3, "mce": 0.4}])
    add("late", 7, 0.5, rows=[{"ece": 0.2}])
    found = cells("--metric=ece,mce", "--method=b", "--against=a")
    assert list(found["mean"]) == pytest.approx([0.2])
    assert "in common with a: late." in " ".join(
        command("compare", "--metric=ece", "--against=a")[1].split()
    )
    assert "method with mce" in command("compare", "--metric=mce", "--against=a")[2]


def test_quartiles_of_ece_come_with_those_of_its_floor(add, command):
    sets = enumerate(corrupted(fog=[0.5] * 5), 1)
    rows = [row | {"ece": x / 10, "ece_floor": x / 100} for x, row in sets]
    add("a", 0, 0.5, rows=rows)
    add("b", 0, 0.5, rows=rows)
    lines = command("compare", "--metric=ece", "--by=quartiles")[1].splitlines()
    assert [x.split()[-2:] for x in lines if "% of 5" in x] == [
        ["0.2000", "0.020"],
        ["0.3000", "0.030"],
        ["0.4000", "0.040"],
    ]


def test_a_suite_is_pooled_only_over_the_same_sets(add, command, cells):
    add("a", 0, 0, rows=corrupted(fog=[0.8, 0.4], snow=[0.6, 0.1]))
    add("b", 0, 0, rows=corrupted(fog=[0.9, 0.5], snow=[0.7]))
    table = cells().set_index(["line", "method"])["mean"]
    assert table["corruptions 1 (2 sets)"].tolist() == pytest.approx([0.7, 0.8])
    assert table["snow 2"].to_dict() == {"a": 0.1}
    assert cells("--by", "all").set_index("method")["mean"].to_dict() == {"a": pytest.approx(0.475)}
    assert "lacks some sets: b" in command("compare", "--by", "all")[1]
    assert cells("--by", "shift", "--shift", "fog")["mean"].tolist() == pytest.approx([0.6, 0.7])
    quartiles = cells("--by", "quartiles", "--method", "a")["mean"]
    assert quartiles.tolist() == pytest.approx(np.percentile([0.8, 0.4, 0.6, 0.1], [25, 50, 75]))


def test_the_best_variant_is_chosen_by_validation_nll_alone(add, cells):
    add("a", 0, 0.9, variant="rate=1", rate=1, rows=[{"val_nll": 0.5}])
    add("a", 1, 0.9, variant="rate=1", rate=1, rows=[{"val_nll": 0.1}])
    add("a", 0, 0.1, variant="rate=2", rate=2, rows=[{"val_nll": 0.4}])
    assert cells("--best").variant.tolist() == ["rate=2"]


def test_differences_pair_examples_and_count_a_repeated_example_once(add, cells, random):
    scores = {"a": random.random(300), "b": random.random(300) / 2}
    for method, brier in scores.items():
        rows = [row | {"brier": brier.mean(), "ece": 0.1} for row in corrupted(fog=[0] * 4)]
        folder = add(method, 0, 0, rows=rows)
        for index in range(4):
            folder.put_examples(str(index), {"labels": np.arange(300) % 3, "brier": brier})
    table = cells("--by", "all", "--against", "a", "--metric", "brier,ece").set_index("metric")
    difference, skill = table.loc["brier minus that of a"], table.loc["Brier skill over a"]
    expected = stats.ttest_rel(scores["b"], scores["a"]).confidence_interval()
    assert (difference.low, difference.high) == pytest.approx(tuple(expected))
    assert table.over.tolist() == ["test examples alone", "seeds only", "test examples alone"]

    def skill_of(b, a, axis=-1):
        return 1 - b.mean(axis) / a.mean(axis)

    boot = stats.bootstrap((scores["b"], scores["a"]), skill_of, paired=True, random_state=0)
    assert skill["mean"] == pytest.approx(skill_of(scores["b"], scores["a"]))
    assert skill.standard_error == pytest.approx(boot.standard_error, rel=0.05)


@pytest.mark.parametrize("seeds", [2, 3, 10])
@pytest.mark.parametrize(("of_seeds", "of_examples"), [(0, 0), (0.3, 0), (0, 3), (0.1, 1)])
def test_intervals_cover_at_their_stated_rate(random, seeds, of_seeds, of_examples):
    covered = []
    for _ in range(500):
        values = random.exponential(size=(seeds, 200)) - 1
        values += of_seeds * random.normal(size=(seeds, 1)) + of_examples * random.normal(size=200)
        estimate = intervals.over_seeds_and_examples(values)
        covered.append(abs(estimate.mean) <= estimate.margin)
    assert np.mean(covered) > 0.925
    if seeds == 10 or not of_examples:
        assert np.mean(covered) < 0.99


@pytest.mark.parametrize(("examples", "sharpness"), [(2000, 0.05), (2000, 1), (50, 0.3)])
def test_the_noise_floor_is_what_a_calibrated_model_scores(random, examples, sharpness):
    confidence = 1 - 0.5 * random.beta(sharpness, 2, examples)
    draws = [
        calibration.equal_width(confidence, random.random(examples) < confidence)
        for _ in range(1000)
    ]
    expected = np.mean([calibration.ece(bins) for bins in draws])
    assert calibration.ece_floor(draws[0], examples) == pytest.approx(expected, rel=0.05)


def test_results_csv_and_the_cached_copy_give_the_folders_table(add, tmp_path):
    add("a", 0, 0.1, inputs="#001e05", rows=[{}, *corrupted(fog=[0.3])])
    written = results.write_results(tmp_path / "results")
    from_csv = shiftbench.load_results(tmp_path / "results" / "results.csv")
    pd.testing.assert_frame_equal(from_csv, written, check_dtype=False)
    removed = add("b", 0, 0.2)
    results.write_results(tmp_path / "results")
    shutil.rmtree(removed.path)
    pd.testing.assert_frame_equal(
        shiftbench.load_results(tmp_path / "results"), written, check_dtype=False
    )


def test_runs_are_seeds_of_one_another_only_when_all_else_agrees(add, tmp_path):
    add("a", 0, 0.1, epochs=1, data="x")
    add("a", 1, 0.2, epochs=1, data="x")
    add("a", 2, 0.3, epochs=2, data="x")
    add("a", 3, 0.4, epochs=1, data="y")
    table = shiftbench.load_results(tmp_path / "results")
    assert table.groupby("variant").seed.agg(list).to_dict() == {
        "data=x epochs=1": [0, 1],
        "data=x epochs=2": [2],
        "data=y epochs=1": [3],
    }


def test_other_code_or_other_inputs_are_never_pooled(add, command):
    add("a", 0, 0.1)
    add("a", 1, 0.2, inputs="j")
    add("b", 0, 0.3)
    add("b", 1, 0.4, code="d")
    _, text, _ = command("compare")
    assert "±" not in text
    assert all(
        x in text
        for x in (
            "clean (inputs i)",
            "clean (inputs j)",
            "b code=older",
            "older code: a, b code=older.",
        )
    )


def test_a_methods_own_ood_score_is_shown_by_default(add, cells):
    add("knn", 0, 0.5, rows=[{"ood_auroc": 0.6, "ood_auroc_knn": 0.9, "ood_auroc_energy": 0.7}])
    assert cells().metric.tolist() == ["accuracy", "ood_auroc", "ood_auroc_knn"]


def test_many_methods_still_fit_100_columns(add, command):
    for index in range(12):
        for seed in range(2):
            add(f"method_number_{index}", seed, 0.1 * seed, variant="members=3 epochs=100")
    _, text, _ = command("compare")
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("0.0500 ± 0.6353") == 12


def test_names_stay_text(add, command, tmp_path):
    add("=1+a_b|$x", 0, 0.5)
    assert r"=1+a\_b\textbar{}\$x" in command("compare", "--format", "latex")[1]
    assert r"| =1+a_b\|\$x |" in command("compare", "--format", "markdown")[1]
    assert ",'=1+a_b|$x," in command("compare", "--format", "csv")[1]
    results.write_results(tmp_path / "results")
    assert '"\'=1+a_b|$x"' in (tmp_path / "results" / "results.csv").read_text()


def test_copying_run_folders_merges_results(add, tmp_path):
    add("a", 0, 0.1)
    add("a", 1, 0.2, folder="elsewhere")
    shutil.copytree(tmp_path / "elsewhere", tmp_path / "results", dirs_exist_ok=True)
    assert shiftbench.load_results(tmp_path / "results").accuracy.tolist() == [0.1, 0.2]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("{", "damaged"),
        ("[]", "damaged"),
        ('{"format": 1}', "damaged"),
        (json.dumps({"format": 3}), "newer"),
    ],
)
@pytest.mark.parametrize("pattern", ["run.json", "rows-*.json"])
def test_an_unreadable_result_is_named(add, command, tmp_path, pattern, content, words):
    add("a", 0, 0.1)
    results.write_results(tmp_path / "results")
    (file,) = tmp_path.glob(f"results/runs/*/{pattern}")
    file.write_text(content)
    status, _, errors = command("compare")
    assert status == 1
    assert file.name in errors
    assert words in errors


def test_an_empty_folder_or_unknown_metric_is_an_error(add, command):
    assert "holds no runs" in command("compare")[2]
    add("a", 0, 0.1)
    assert "Did you mean 'accuracy'?" in command("compare", "--metric", "acuracy")[2]


@pytest.mark.parametrize("name", ["mnist_small", "mnist"])
def test_the_reference_tables_open(checkout, cells, name):
    table = cells(
        "--results", checkout / "results" / "reference" / f"{name}.csv", "--metric", "nll"
    )
    assert set(table.seeds) == {3}
    assert table.line.nunique() == 26
