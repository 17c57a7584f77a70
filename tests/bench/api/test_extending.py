"""A user's own parts and models, from outside the package."""

import dataclasses
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import log_loss

import shiftbench
from shiftbench import InputError
from shiftbench.methods.method import Method
from shiftbench.methods.networks.mlp import MLP

WEIGHTS = np.random.default_rng(0).normal(size=(784, 10)) / 10
CLEAN = ("shift=none", "ood=none")


def linear(images):
    return images.reshape(len(images), -1) @ WEIGHTS


def dim(key, image, amount):
    return image * amount


def count(evidence):
    return {"count": len(evidence.outcomes.predicted)}


@dataclasses.dataclass(frozen=True)
class Mine(Method):
    strength: float = 1.0


@dataclasses.dataclass(frozen=True)
class Uniform:
    def fit(self, prediction, labels):
        return self

    def log_probs(self, prediction):
        return np.full(prediction.log_probs.shape, -np.log(10))


class Undecorated(Method):
    strength: float = 1.0


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_objects_are_used_and_labelled():
    rows = shiftbench.run(
        "train.epochs=1",
        "ood=none",
        method=Mine(2.0),
        network=MLP((8,)),
        calibrator=Uniform(),
        shift={"dim": (dim, [0.5, 0.1])},
        metric={"count": count},
    )
    labels = rows.loc[0, ["method", "network", "calibrator", "variant"]].tolist()
    assert labels == ["Mine", "MLP", "Uniform", "strength=2.0 network.widths=[8] epochs=1"]
    assert rows["shift"].tolist() == ["clean", "dim", "dim"]
    assert (rows.parameters == 785 * 8 + 9 * 10).all() and (rows["count"] == 2000).all()
    np.testing.assert_allclose(rows.nll, np.log(10))


@pytest.mark.parametrize(
    ("settings", "objects", "message"),
    [
        ((), {"method": Mine}, "give an instance"),
        ((), {"method": Undecorated()}, "frozen dataclass"),
        ((), {"method": "ensemble"}, '"method=ensemble"'),
        ((), {"network": Mine()}, "method `body`"),
        ((), {"shift": {"dim": dim}}, "with its amounts"),
        ((), {"shift": {"clean": (dim, [1])}}, "cannot be named"),
        ((), {"shift": {"x": (lambda key, x, amount: np.asarray(x), [1])}}, "jax.numpy"),
        ((), {"shift": {"x": (lambda key, x, amount: x[1:], [1])}}, "must return"),
        (("method.members=2",), {"method": Mine()}, "no effect"),
        (("method=tta,ensemble",), {"name": "both"}, "share the name"),
    ],
)
def test_faulty_objects_are_refused_before_any_work(settings, objects, message):
    with pytest.raises(InputError, match=message):
        shiftbench.run(*settings, **objects)
    assert not Path("results").exists()


def test_the_installed_command_finds_modules_beside_the_configs_and_in_the_current_folder():
    Path("conf/method").mkdir(parents=True)
    Path("conf/method/mine.yaml").write_text("_target_: beside.Mine\n")
    Path("conf/beside.py").write_text("from current import Mine\n")
    Path("current.py").write_text("def Mine():\n    raise SystemExit(42)\n")
    command = [Path(sys.executable).with_name("shiftbench"), "run", "--config-dir=conf"]
    assert subprocess.run([*command, "method=mine"]).returncode == 42


def test_an_option_that_a_built_in_would_hide_is_refused():
    Path("conf/method").mkdir(parents=True)
    Path("conf/method/ensemble.yaml").touch()
    with pytest.raises(InputError, match="Rename"):
        shiftbench.run("method=ensemble", config_dir="conf")


def test_evaluate_scores_the_shifted_pixels_in_one_thread():
    threads = set()

    def members(images):
        threads.add(threading.get_ident())
        assert type(images) is np.ndarray and images.dtype == np.float32
        exponentials = np.exp([linear(images), -linear(images)])
        images[:] = 0
        return exponentials / exponentials.sum(axis=-1, keepdims=True)

    rows = shiftbench.evaluate(
        members, "shift=translation", "severities=[2]", "ood=none", name="two", returns="probs"
    )
    test = shiftbench.load_dataset("mnist_small").test
    for row, pixels in zip(rows.itertuples(), (0, 4), strict=True):
        probs = members(np.roll(test.inputs, pixels, axis=2)).mean(axis=0)
        assert row.nll == pytest.approx(log_loss(test.labels, probs), rel=1e-6)
    assert threads == {threading.get_ident()}
    assert (rows.passes == 2).all() and rows.parameters.isna().all()


def test_evaluate_never_reuses_predictions_and_its_seeds_are_pooled(monkeypatch, command):
    shiftbench.evaluate(linear, *CLEAN, name="linear", returns="logits")
    monkeypatch.setitem(globals(), "WEIGHTS", 0 * WEIGHTS)
    for seed in (0, 1):
        shiftbench.evaluate(linear, *CLEAN, f"seed={seed}", name="linear", returns="logits")
    table = shiftbench.load_results()
    assert table.seed.tolist() == [0, 1] and (table.variant == "").all()
    np.testing.assert_allclose(table.nll, np.log(10))
    assert "2 seeds" in command("compare")[1]


@pytest.mark.parametrize(
    ("predict", "returns", "settings", "message"),
    [
        (linear, "probs", (), "validation, example 0 .* negative"),
        (linear, "scores", (), "Unknown returns"),
        (lambda x: linear(x)[:, :9], "logits", (), "10 classes"),
        (lambda x: linear(x)[1:], "logits", (), "[0-9]+ images"),
        (lambda x: linear(x) * np.nan, "logits", (), "NaN"),
        (lambda x: None, "logits", (), "None"),
        (linear, "logits", ("seed=0,1",), "one seed"),
        (linear, "logits", ("train.epochs=3",), "trained already"),
    ],
)
def test_evaluate_refuses(predict, returns, settings, message):
    with pytest.raises(InputError, match=message):
        shiftbench.evaluate(predict, *CLEAN, *settings, name="x", returns=returns)
    assert shiftbench.load_results().empty
