"""What is reused, replaced and pooled when code, files and weights change between runs."""

import dataclasses
import enum
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from flax import struct

import shiftbench
from shiftbench.methods import Method, Mode, Objective, Samples
from shiftbench.methods.training import loop
from shiftbench.runner.experiment import from_config
from shiftbench.runner.plan import plan
from shiftbench.settings.compose import compose

SMALL = ("dataset=breast_cancer", "network=small_mlp", "train.epochs=2", "severities=[1]")
OWN = """
import dataclasses
from shiftbench.methods.method import Method
from shiftbench.methods.objective import Objective

@dataclasses.dataclass(frozen=True)
class Loss(Objective):
    def nll(self, outputs, targets):
        return super().nll(2 * outputs, targets)

@dataclasses.dataclass(frozen=True)
class Mine(Method):
    unused: int = 0
    def recipes(self, base):
        return [dataclasses.replace(base, objective=Loss())]
"""
SCALE = 1.0


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_copy_with_comments_and_moved_files_is_the_same_project(checkout, command):
    for project, comment in (("first", ""), ("copy", "# A comment.\n")):
        package = Path(project, "shiftbench")
        shutil.copytree(checkout / "bench", package)
        for folder in ("configs", "datasets", "methods"):
            shutil.copytree(checkout / folder, package / folder)
        for file in package.rglob("*.py"):
            file.write_text(comment + file.read_text())
        x = np.random.default_rng(0).normal(size=200)
        pd.DataFrame({"x": x, "y": x > 0}).to_csv(f"{project}/table.csv", index=False)
    (package / "methods/deterministic.py").rename(package / "methods/moved.py")
    for file in (*package.rglob("*.py"), *package.rglob("*.yaml")):
        file.write_text(file.read_text().replace("methods.deterministic", "methods.moved"))

    def run(project, seeds):
        data = ["dataset=file", "dataset.path=table.csv", "dataset.target=y", *SMALL[1:]]
        words = [sys.executable, "-m", "shiftbench", "run", "-m", *data, "results_dir=../results"]
        done = subprocess.run([*words, seeds], cwd=project, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    run("first", "seed=0")
    assert "Training 1 ×" in run("copy", "seed=0,1")
    assert len(list(Path("results/cache/networks").iterdir())) == 2
    table = shiftbench.load_results()
    assert (len(table), table.variant.nunique(), table.inputs.nunique()) == (4, 1, 2)
    latex = command("compare", "--best", "--format", "latex")[1]
    assert "2 seeds" in latex and "older" not in latex and "copy" not in latex


def test_changed_code_is_named_as_older_with_the_command_that_renews_it(command):
    Path("my configs/method").mkdir(parents=True)
    Path("my configs/method/mine.yaml").write_text("_target_: edited.Mine\nunused: 0")

    def run(source, *settings):
        Path("my configs/edited.py").write_text(source)
        shutil.rmtree("my configs/__pycache__", ignore_errors=True)
        sys.modules.pop("edited", None)
        options = "--config-dir=my configs", "method=mine", "results_dir=my results"
        status, _, log = command("run", "-m", *options, *SMALL, *settings)
        assert status == 0, log
        return log

    run(OWN, "seed=0,1")
    run(OWN, "method.unused=1")
    assert "Nothing to train" in run(
        OWN.replace("        return s", "        # So.\n        return s")
    )
    assert "Training" in run(OWN.replace("2 *", "3 *"))

    assert command("compare", "--results=my results", "--best")[0] == 0
    assert command("report", "--results=my results")[0] == 0
    status, output, _ = command("compare", "--results=my results")
    assert status == 0 and "±" not in output
    table = shiftbench.load_results("my results")
    assert table.groupby(["seed", table.variant.str.split().str[-1]]).renew.count().to_dict() == {
        (0, "epochs=2"): 0,
        (0, "unused=1"): 2,
        (1, "code=older"): 2,
    }
    assert "Made with older code" in Path("my results/report.html").read_text()
    for line in output.partition("To renew the runs made with older code:\n")[2].splitlines():
        assert command(*shlex.split(line)[1:])[0] == 0
    table = shiftbench.load_results("my results")
    assert "renew" not in table and (len(table), table.variant.nunique()) == (6, 2)


def from_environment():
    return float(os.environ["SCALE"])


def from_global():
    return SCALE


def from_file():
    return float(Path("scale.txt").read_text())


@dataclasses.dataclass(frozen=True)
class ScaledLoss(Objective):
    scale: object

    def nll(self, outputs, targets):
        return super().nll(self.scale() * outputs, targets)


@dataclasses.dataclass(frozen=True)
class InTraining(Method):
    scale: object

    def recipes(self, base):
        return [dataclasses.replace(base, objective=ScaledLoss(self.scale))]


class ScaledPass(struct.PyTreeNode):
    inner: object
    scale: object = struct.field(pytree_node=False)

    def __call__(self, inputs):
        return Samples(self.scale() * self.inner(inputs).logits)


@dataclasses.dataclass(frozen=True)
class InPrediction(Method):
    scale: object

    def predictor(self, trained, data):
        return ScaledPass(super().predictor(trained, data), self.scale)


@dataclasses.dataclass(frozen=True)
class InCalibration:
    scale: object

    def fit(self, prediction, labels):
        return self

    def log_probs(self, prediction):
        return Samples(self.scale() * prediction.log_probs[None]).pool().log_probs


def scaled_inputs(key, inputs, amount):
    return from_environment() * inputs


def scaled_on_the_host(key, inputs, amount):
    def scaled(values):
        return np.float32(from_environment()) * values

    return jax.pure_callback(scaled, inputs, inputs, vmap_method="expand_dims")


@pytest.mark.parametrize(
    ("parts", "is_told_apart"),
    [
        ({"method": InTraining(from_environment)}, True),
        ({"method": InTraining(from_global)}, True),
        ({"method": InPrediction(from_file)}, True),
        ({"method": InPrediction(from_environment)}, False),
        ({"calibrator": InCalibration(from_environment)}, False),
        ({"shift": {"scaled": (scaled_inputs, [1])}}, True),
        ({"shift": {"scaled": (scaled_on_the_host, [1])}}, True),
    ],
)
def test_no_value_that_code_reads_is_answered_from_a_cache(monkeypatch, parts, is_told_apart):
    def run(scale, *settings):
        monkeypatch.setenv("SCALE", str(scale))
        monkeypatch.setitem(globals(), "SCALE", scale)
        Path("scale.txt").write_text(str(scale))
        return shiftbench.run(*SMALL, *settings, **parts).nll.iloc[-1]

    first = run(1.0)
    assert run(0.1) != first
    assert len(shiftbench.load_results()) == 2
    assert run(1.0) == first
    if is_told_apart:
        run(0.1, "seed=1")
        assert (
            len(shiftbench.load_results().query("severity == 1").groupby(["variant", "inputs"]))
            == 2
        )


@dataclasses.dataclass(frozen=True)
class Weighted(Method):
    weights: object = None


class Kind(enum.Enum):
    A, B = "a", "b"


def test_runs_that_differ_in_an_enum_an_array_or_a_named_file_stand_side_by_side():
    values = [Kind.A, Kind.B, jnp.zeros(2), jnp.ones(2), "w.npy", "w.npy"]
    for index, value in enumerate(values):
        np.save("w.npy", index)
        shiftbench.run(*SMALL, "severities=0", method=Weighted(value))
    variants = shiftbench.load_results().variant
    assert len(set(variants)) == len(values)
    assert "weights=Kind.A epochs=2" in set(variants)


@pytest.mark.parametrize("is_repeatable", [True, False])
def test_all_rows_of_a_run_come_from_the_same_weights(command, monkeypatch, is_repeatable):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: Path("user"))
    first = shiftbench.run(*SMALL, "method=deterministic,temperature")
    assert command("clean")[0] == 0
    if not is_repeatable:  # As on a GPU, where the same training need not give the same weights.
        start = loop.start

        def other_start(cohort, data):
            others = tuple(dataclasses.replace(x, seed=9) for x in cohort)
            return dataclasses.replace(start(others, data), recipes=cohort)

        monkeypatch.setattr(loop, "start", other_start)
    for method in ("deterministic", "temperature"):
        shiftbench.run(*SMALL, f"method={method}", "severities=[2]")
    table = shiftbench.load_results()
    assert table.severity.tolist() == 2 * ([0, 1, 2] if is_repeatable else [0, 2])
    assert (table.nll[0] == first.nll[0]) == is_repeatable
    assert table.accuracy[table.severity == 0].nunique() == 1


def test_automatic_precision_is_keyed_and_stored_as_what_it_comes_to():
    def job(precision, accelerated):
        (chosen,) = compose([*SMALL, f"train.precision={precision}"], multirun=False)
        return plan([from_config(chosen, accelerated=accelerated)])[0]

    on_cpu, on_gpu = job("auto", False), job("auto", True)
    assert job("float32", True).networks == on_cpu.networks != on_gpu.networks
    assert on_gpu.run.settings["train.precision"] == "bfloat16"


class ScoredPass(struct.PyTreeNode):
    inner: object

    def __call__(self, inputs):
        logits = self.inner(inputs).logits
        names = ("confidence", "entropy", "energy", "labels", "log_probs", "seed")
        return Samples(logits, dict.fromkeys(names, jnp.full(logits.shape[:2], 7.0)))


@dataclasses.dataclass(frozen=True)
class Scoring(Method):
    def predictor(self, trained, data):
        return ScoredPass(super().predictor(trained, data))


@dataclasses.dataclass(frozen=True)
class Unchanged:
    confidence: float = 8.0

    def fit(self, prediction, labels):
        return self

    def log_probs(self, prediction):
        return prediction.log_probs


def test_no_score_fitted_value_or_metric_replaces_a_column():
    plain = shiftbench.run(*SMALL).iloc[0]
    metric = {"mine": lambda evidence: {"confidence": 9.0, "kind": 10.0}}
    row = shiftbench.run(*SMALL, method=Scoring(), calibrator=Unchanged(), metric=metric).iloc[0]
    kept = ["confidence", "entropy", "energy", "accuracy", "seed"]
    assert row[kept].tolist() == pytest.approx(plain[kept].tolist(), rel=1e-5)
    own = ["score_confidence", "score_energy", "calibrator_confidence", "mine_confidence", "kind"]
    assert row[own].tolist() == [7, 7, 8, 9, 10]


class SoftPass(struct.PyTreeNode):
    network: object

    def __call__(self, inputs):
        return Samples(self.network(inputs, Mode())[None] / 10)


@dataclasses.dataclass(frozen=True)
class Soft(Method):
    def predictor(self, trained, data):
        return SoftPass(trained[0].network)


def test_predictors_with_alike_fields_do_not_share_a_program():
    assert (
        shiftbench.run(*SMALL).confidence[0] > shiftbench.run(*SMALL, method=Soft()).confidence[0]
    )


def test_rows_keep_no_column_of_an_earlier_metric_or_calibration(monkeypatch):
    def run(scale, *settings, **parts):
        monkeypatch.setenv("SCALE", str(scale))
        shiftbench.run(*SMALL, *settings, calibrator=InCalibration(from_environment), **parts)
        return shiftbench.load_results()

    run(1, "severities=[1,2]", "metric=aurc", metric={"mine": lambda evidence: {"old": 1.0}})
    table = run(1, "severities=[1,2]", metric={"mine": lambda evidence: {"new": 1.0}})
    assert {"aurc", "old", "new"} & set(table) == {"aurc", "new"}
    table = run(0.1)
    assert "aurc" not in table and table.severity.tolist() == [0, 1]


def test_a_metrics_other_settings_split_no_seeds_and_are_not_pooled():
    for seed, coverage in enumerate((0.9, 0.8)):
        settings = "metric=conformal", f"metric.conformal.coverage={coverage}", f"seed={seed}"
        shiftbench.run(*SMALL, *settings)
    table = shiftbench.load_results()
    assert table.variant.nunique() == 1 and "renew" not in table
    assert (table.lac_size.notna() == (table.seed == 1)).all()
