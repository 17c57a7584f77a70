"""Whole runs on mnist_small, through the Python interface and the command line."""

import shutil

import numpy as np
import pandas as pd
import pytest

import shiftbench
from shiftbench.methods.inference import evaluator
from shiftbench.methods.training import loop
from shiftbench.store.runs import run_folder

QUICK = ("train.epochs=1", "severities=[2]")
SECONDS = ["train_seconds", "predict_seconds"]


@pytest.fixture
def run(tmp_path):
    return lambda *settings: shiftbench.run(f"results_dir={tmp_path}/results", *QUICK, *settings)


@pytest.fixture
def work(monkeypatch):
    """Lists the members that get trained and the sets that get predicted."""
    done = []
    resume, predict = loop.resume, evaluator.predict

    def counted_resume(progresses, *rest):
        done.extend(recipe.member for each in progresses for recipe in each.recipes)
        return resume(progresses, *rest)

    def counted_predict(predictors, test_set, *rest):
        done.append((test_set.name, test_set.severity))
        return predict(predictors, test_set, *rest)

    monkeypatch.setattr(loop, "resume", counted_resume)
    monkeypatch.setattr(evaluator, "predict", counted_predict)
    return done


def test_the_default_job_finds_what_the_paper_found(command, tmp_path):
    status, output, errors = command("run", "method=ensemble")
    assert status == 0
    assert "Device: cpu" in errors
    assert max(map(len, output.splitlines())) <= 100
    assert command("run", "-m", "method=deterministic,temperature")[0] == 0

    table = pd.read_csv(tmp_path / "results" / "results.csv")
    assert list(table.columns[:18]) == [
        *("run", "dataset", "network", "method", "calibrator", "variant", "seed", "shift"),
        *("severity", "amount", "examples", "accuracy", "nll", "brier", "ece", "mce", "entropy"),
        "mutual_information",
    ]
    assert (table.dataset == "mnist_small").all()
    ensemble, single, scaled = (
        table[table.method == name].reset_index()
        for name in ("ensemble", "deterministic", "temperature")
    )
    assert ensemble.amount[1:26].tolist() == [*range(15, 181, 15), *range(2, 27, 2)]
    assert f"{ensemble.nll[0]:.4f}" in output
    assert ensemble.accuracy[0] >= 0.975
    assert ensemble.nll[0] < single.nll[0]
    assert ensemble.accuracy[:7].is_monotonic_decreasing
    assert ensemble.entropy[:6].is_monotonic_increasing
    assert (ensemble.mutual_information > 0).all()
    assert (single.mutual_information == 0).all()
    assert ensemble.ood_auroc.notna().tolist() == ensemble.accuracy.isna().tolist()
    assert ensemble.ood_auroc[26] > 0.9
    assert (ensemble.parameters[0], ensemble.passes[0]) == (5 * 44_426, 5)

    assert scaled.temperature[0] > 1
    assert scaled.val_nll[0] < single.val_nll[0]
    assert (scaled.entropy > single.entropy).all()
    pd.testing.assert_series_equal(scaled.accuracy, single.accuracy)


def test_numbers_repeat_exactly_and_barely_move_with_batch_size_or_order(run, tmp_path):
    settings = "method=mc_dropout", "method.samples=4"
    first, second = (
        run(*settings, f"results_dir={tmp_path / x}").drop(columns=SECONDS) for x in "ab"
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    other = run(*settings, "eval.batch_size=333", "shift=[translation,rotation]")
    pd.testing.assert_frame_equal(first, other.drop(columns=SECONDS), rtol=1e-5, atol=1e-5)


def test_work_is_shared_and_never_repeated(run, work, tmp_path):
    first = run("method=ensemble", "method.members=2")
    assert work[:2] == [0, 1]
    work.clear()
    pd.testing.assert_frame_equal(run("method=ensemble", "method.members=2"), first)
    run("method=ensemble", "method.members=2", "calibrator=temperature")
    assert work == []

    run("method=ensemble", "method.members=2", "severities=[2,3]")
    assert work == [("rotation", 3), ("translation", 3)]
    work.clear()
    run("method=deterministic,temperature,tta")
    assert len(work) == len(set(work)) == 5
    work.clear()
    run("method=ensemble", "method.members=3")
    assert work[0] == 2
    assert len(work) == 6

    table = shiftbench.load_results(tmp_path / "results")
    assert table.groupby(["method", "calibrator", "variant"]).size().to_dict() == {
        ("deterministic", "none", "epochs=1"): 4,
        ("ensemble", "none", "epochs=1 members=2"): 6,
        ("ensemble", "none", "epochs=1 members=3"): 4,
        ("ensemble", "temperature", "epochs=1 members=2"): 4,
        ("temperature", "temperature", "epochs=1"): 4,
        ("tta", "none", "epochs=1"): 4,
    }


@pytest.mark.parametrize("setting", ["seed=1", "train.learning_rate=0.001", "train.weight_decay=3"])
def test_a_changed_setting_is_never_answered_from_the_cache(run, setting):
    assert run().nll[0] != run(setting).nll[0]


def test_changed_amounts_add_rows_and_lose_none(run, tmp_path):
    run("shift=rotation")
    assert run("shift=rotation", "shift.rotation.amounts=[5,10]").amount[1] == 10
    assert shiftbench.load_results(tmp_path / "results").amount.dropna().tolist() == [10, 30]


def test_results_outlive_the_cache_and_damaged_cache_files_are_made_again(run, work, tmp_path):
    first = run()
    for file in (tmp_path / "results" / "cache").rglob("*.npz"):
        file.write_bytes(file.read_bytes()[:500])
    assert run("severities=[2,3]").nll[0] == first.nll[0]
    shutil.rmtree(tmp_path / "results" / "cache")
    work.clear()
    pd.testing.assert_frame_equal(run(), first)
    assert work == []


def test_a_run_folder_holds_what_its_rows_were_made_from(run, tmp_path):
    row = run("calibrator=temperature").iloc[1]
    folder = run_folder(tmp_path / "results", row.run)
    examples, validation = folder.examples(row.test_set), folder.examples("validation")
    assert np.mean(examples["predicted"] == examples["labels"]) == row.accuracy
    assert examples["nll"].mean() == pytest.approx(row.nll)
    refitted = shiftbench.calibrate(
        "temperature", labels=validation["labels"], logits=validation["log_probs"]
    )
    assert refitted.temperature == pytest.approx(row.temperature, rel=1e-5)
    assert folder.run().settings["train.epochs"] == 1
    assert folder.run().provenance["device"] == "cpu"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("method=ensembel", "Did you mean 'ensemble'?"),
        ("dataset=imagenet", "mnist_small"),
        ("shift=[rotation,zoom]", "Unknown shift 'zoom'"),
        ("ood=svhm", "fashion_mnist_small"),
        ("epochs=3", "Unknown key 'epochs'"),
        ("+epochs=3", "Unknown key 'epochs'"),
        ("train.epoch=3", "Did you mean 'train.epochs'?"),
        ("+train.epoch=3", "Did you mean 'train.epochs'?"),
        ("method=ensemble method.samples=3", "method.members"),
        ("severities=[1,14]", "1 to 13 for translation"),
        ("severities=-1", "out of range"),
        ("severities=high", "out of range"),
        ("method=ensemble method.members=0", "method.members must be a whole number from 1"),
        ("-m method=ensemble method.members=2,0", "got 0"),
        ("method=mc_dropout method.rate=1", "above 0 and below 1"),
        ("train.epochs=2.5", "whole number"),
        ("train.learning_rate=nan", "above 0"),
        ("train.optimizer=lion", "adam, sgd"),
        ("seed=-1", "seed must be"),
        ("seed=0,1", "Add -m"),
        ("ensemble", "KEY=VALUE"),
        ("-m seed=range(0,0)", "from 1 to"),
        ("method.members=3", "method=deterministic has no settings"),
        ("method=ensemble method.base=forest", "Unknown method 'forest'"),
        ("method=ensemble method.base=mixup", "cannot be a base"),
        ("train=3", "train.epochs"),
        ("eval=null", "eval.batch_size"),
        ("shift.rotation.transform=3", "group of settings"),
        ("shift.rotation.transform.path=foo.bar", "Cannot import"),
        ("+shift.foo=3", "must be a Shift"),
        ("eval.batch_size=0", "eval.batch_size"),
        ("method._target_=nowhere.Method", "Cannot import"),
    ],
)
def test_bad_settings_are_named_before_any_training(command, work, tmp_path, settings, words):
    status, output, errors = command("run", *settings.split())
    assert (status, output, work) == (1, "", [])
    assert words in errors
    assert len(errors.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_divergence_in_the_last_step_is_caught(run):
    with pytest.raises(shiftbench.InputError, match="diverged"):
        run("train.batch_size=10000", "train.learning_rate=1e3", "severities=0")


def test_a_changed_metric_is_measured_again_without_a_forward_pass(run, work):
    plain = run()
    work.clear()
    for coverage in (0.8, 0.95, 0.8):
        rows = run("metric=conformal", f"metric.conformal.coverage={coverage}")
        assert rows.lac_coverage[0] == pytest.approx(coverage, abs=0.03)
    assert (rows.run[0], work) == (plain.run[0], [])


def test_a_diverged_job_writes_no_row_and_the_sweep_goes_on(command, tmp_path):
    status, _, errors = command("run", "-m", *QUICK, "train.learning_rate=1000,0.001")
    assert status == 1
    assert "learning_rate=1000, seed 0: Training diverged" in errors
    variants = shiftbench.load_results(tmp_path / "results").variant
    assert set(variants) == {"epochs=1 learning_rate=0.001"}
