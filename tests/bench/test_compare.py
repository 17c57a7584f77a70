import io
import json
import shutil

import pandas as pd
import pytest
from scipy import stats

import shiftbench
from shiftbench import results, store


@pytest.fixture
def add(tmp_path):
    """Files a run with one accuracy on clean data."""

    def add(
        method, seed, accuracy, *, variant="", folder="results", code="c", inputs="i", **settings
    ):
        labels = store.Labels("digits", "lenet", method, "none", variant, seed)
        run = store.Run(store.run_id(method, f"{seed}{accuracy}"), labels, settings, code, {})
        row = {"test_set": "t", "shift": "clean", "severity": 0, "amount": None, "unit": ""}
        store.run_folder(tmp_path / folder, run.id).record(
            run, [row | {"accuracy": accuracy, "inputs": inputs}]
        )

    return add


def test_cells_are_means_with_standard_errors_and_name_missing_seeds(add, command):
    values = [0.5, 0.6, 0.9]
    for seed, value in enumerate(values):
        add("a", seed, value)
    add("b", 0, 0.25)
    _, text, _ = command("compare", "--metric", "accuracy")
    assert f"0.6667 ± {stats.sem(values):.4f}  0.2500 (1)" in text
    cells = pd.read_csv(io.StringIO(command("compare", "--format", "csv")[1]))
    assert cells.standard_error[0] == pytest.approx(stats.sem(values))
    assert cells.seeds.tolist() == [3, 1]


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
    assert all(x in text for x in ("clean (inputs i)", "clean (inputs j)", "code=c", "code=d"))


def test_many_methods_still_fit_100_columns(add, command):
    for index in range(12):
        for seed in range(2):
            add(f"method_number_{index}", seed, 0.1 * seed, variant="members=3 epochs=100")
    _, text, _ = command("compare")
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("0.0500 ± 0.0500") == 12


def test_names_stay_text(add, command, tmp_path):
    add("=1+a_b|$x", 0, 0.5)
    assert r"=1+a\_b\textbar{}\$x" in command("compare", "--format", "latex")[1]
    assert r"| =1+a_b\|\$x |" in command("compare", "--format", "markdown")[1]
    assert ",'=1+a_b|$x," in command("compare", "--format", "csv")[1]
    results.write_results(tmp_path / "results")
    assert ",'=1+a_b|$x," in (tmp_path / "results" / "results.csv").read_text()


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
        (json.dumps({"format": 2}), "newer"),
    ],
)
@pytest.mark.parametrize("pattern", ["run.json", "rows-*.json"])
def test_an_unreadable_result_is_named(add, command, tmp_path, pattern, content, words):
    add("a", 0, 0.1)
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
