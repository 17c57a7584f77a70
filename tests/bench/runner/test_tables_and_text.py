"""Tables and text through the networks, the runner and `score`."""

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import shiftbench
from shiftbench.core.errors import InputError
from shiftbench.datasets.dataset import Task
from shiftbench.methods.networks.layers import Layers, Mode
from shiftbench.methods.networks.lstm import LSTM
from shiftbench.methods.networks.mlp import MLP
from shiftbench.methods.networks.network import Network
from shiftbench.runner import experiment, plan
from shiftbench.settings.compose import compose


@pytest.fixture
def table(tmp_path, random):
    """The label follows from the town, and from one word of the note."""
    town = random.integers(4, size=600)
    notes = [f"so {'good' if x % 2 else 'bad'} it was" for x in town]
    columns = {"town": [f"t{x}" for x in town], "age": random.normal(size=600), "note": notes}
    pd.DataFrame(columns | {"y": town % 2}).to_csv(tmp_path / "t.csv")
    path, folder = f"dataset.path={tmp_path}/t.csv", f"results_dir={tmp_path}/results"
    return "dataset=file", path, "dataset.target=y", "dataset.drop=note", folder


def test_a_table_is_learned_and_unseen_categories_take_that_away(table):
    rows = shiftbench.run(
        *table, "severities=5", "network.widths=[16]", "train.batch_size=16"
    ).set_index("shift")
    assert (rows.dataset["clean"], rows.auc["clean"]) == ("t/y", 1)
    assert rows.auc["unseen_categories"] == pytest.approx(0.5, abs=0.15)
    assert rows.nll["unseen_categories"] > 0.6 > rows.nll["feature_noise"]


def test_text_is_learned_with_a_layer_that_updates_its_buffers(table):
    small = "network.embedding=8", "network.width=8", "method=sngp", "train.batch_size=8"
    rows = shiftbench.run(*table, "dataset.text=note", "shift=none", *small)
    assert (rows.network.item(), rows.accuracy.item()) == ("lstm", 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("shift=fog", "shift=fog needs images; this data is a table"),
        ("shift=dropped_words", "needs text"),
        ("shift=natural", "dataset.shift_column"),
        ("network=lenet", "lenet needs images"),
        ("network=lstm", "lstm needs text"),
        ("train.crop=2", "train.crop needs images"),
        ("method=ensemble method.base=tta", "tta needs images"),
        ("ood=mnist_small", "needs a data set of images"),
        ("dataset.text=note network=mlp", "mlp needs images or a table"),
        ("dataset.text=note train.adversarial=0.1", "cannot move"),
    ],
)
def test_what_does_not_suit_is_refused_before_training(table, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        shiftbench.run(*table, *settings.split())
    assert not (tmp_path / "results").exists()


def test_images_refuse_the_shifts_of_tables(tmp_path):
    with pytest.raises(InputError, match=r"needs a table .* this data is images"):
        shiftbench.run("shift=feature_noise", f"results_dir={tmp_path}")


def test_all_methods_are_those_that_apply(table, capsys):
    configs = compose([*table, "method=all", "shift=none"], multirun=True)
    jobs = plan.plan(experiment.experiments_of(configs))
    skipped = {x.chose["method"] for x in configs} - {job.run.labels.method for job in jobs}
    assert skipped == {"tta", "mixup"}
    said = capsys.readouterr().err
    assert "Skipping tta" in said
    assert "Skipping mixup" in said


def test_a_method_that_is_a_calibrator_is_skipped_by_name(capsys):
    configs = compose(["dataset=diabetes", "method=all"], multirun=True)
    plan.plan(experiment.experiments_of(configs))
    assert "Skipping temperature" in capsys.readouterr().err


def test_codes_survive_half_precision():
    task = Task((1,), ("a", "b"), (), (), False, "table", (2_000,))
    network = Network(MLP(widths=()), task, Layers(), nnx.Rngs(0))
    codes = np.arange(1_024, 1_032, dtype=np.float32)[:, None]
    assert len(np.unique(network.features(codes, Mode(dtype="bfloat16")), axis=0)) == 8


def test_the_lstm_follows_its_equations_and_ignores_padding():
    task = Task((6,), ("a", "b"), (), (), False, "text", (9,))
    network = Network(LSTM(embedding=3, width=2), task, Layers(), nnx.Rngs(0))
    embedding, _, dense = network.body.from_words.layers
    embedding.vectors[...] *= 50
    cell, outputs = np.zeros(2), [np.zeros(2)]
    for word in (4, 1, 8):
        gates = embedding.vectors[word] @ dense.kernel[...]
        i, f, o, g = np.reshape(gates + outputs[-1] @ network.body.from_output.kernel[...], (4, 2))
        cell = expit(f + 1) * cell + expit(i) * np.tanh(g)
        outputs.append(expit(o) * np.tanh(cell))
    texts = np.array([[4, 1, 8, 0, 0, 0], [0] * 6], np.float32)
    features = jax.jit(lambda x: network.features(x, Mode()))(texts)
    np.testing.assert_allclose(features, [np.max(outputs[1:], axis=0), [0, 0]], atol=1e-6)


def test_auc_agrees_with_scikit_learn_and_needs_two_classes(random):
    labels = random.integers(2, size=300)
    second = ((random.random(300) + 0.4 * labels) / 1.4).round(1)
    probs = np.c_[1 - second, second]
    assert shiftbench.score(labels=labels, probs=probs)["auc"] == pytest.approx(
        roc_auc_score(labels, second)
    )
    assert "auc" not in shiftbench.score(labels=labels, probs=np.c_[probs, 0 * second])
    assert "auc" not in shiftbench.score(labels=0 * labels, probs=probs)
