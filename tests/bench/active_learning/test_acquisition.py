import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from shiftbench.active_learning import loop
from shiftbench.datasets.sources.embedded import MnistSmall
from shiftbench.methods.predictions.categorical import Samples
from shiftbench.methods.training import driver

SMALL = ("network=mlp", "network.widths=[16]", "train.epochs=1", "--start=40", "--add=20")


def two_members(split):
    weights = np.random.default_rng(0).normal(size=(2, 784, 10)) / 1000
    return split.inputs.reshape(len(split), -1) @ weights


def test_measures_share_the_start_and_take_the_least_sure(command, monkeypatch, tmp_path):
    seen = []

    def fit(experiment, data, steps):
        assert data.validation is data.train
        seen.append(data.train)
        return lambda split: Samples(two_members(split)).pool()

    monkeypatch.setattr(loop, "fit", fit)
    assert command("acquire", *SMALL, "seed=0,1", "--rounds=1", "--candidates=10000")[0] == 0
    start, other_start, *grown = seen
    assert len(grown) == 6 and start.fingerprint != other_start.fingerprint
    for split in grown[:3]:
        np.testing.assert_array_equal(split.inputs[:40], start.inputs)
        assert len(np.unique(split.inputs, axis=0)) == 60

    def measures(split):
        probs = special.softmax(two_members(split), axis=-1)
        total = stats.entropy(probs.mean(axis=0), axis=-1)
        return total, total - stats.entropy(probs, axis=-1).mean(axis=0)

    pool = measures(MnistSmall().load().train)
    for index, split in enumerate(grown[1:3]):
        worth = measures(split)[index]
        unlabelled = pool[index][
            ~np.isclose(pool[index][:, None], worth[:40], 1e-12, 0).any(axis=1)
        ]
        np.testing.assert_allclose(worth[40:], np.sort(unlabelled)[::-1][:20])


def test_small_sets_train_long_enough_and_are_tabulated(command, monkeypatch, tmp_path):
    epochs, train = set(), driver.train

    def watched(recipes, data):
        epochs.add(recipes[0].training.epochs)
        return train(recipes, data)

    monkeypatch.setattr(driver, "train", watched)
    arguments = ("acquire", *SMALL, "method=deterministic", "seed=0,1", "--rounds=1", "--steps=60")
    status, output, _ = command(*arguments, "--measure=random,entropy")
    assert status == 0 and epochs == {60}
    (folder,) = tmp_path.glob("results/acquire/*")
    seeds, summary = pd.read_csv(folder / "seeds.csv"), pd.read_csv(folder / "summary.csv")
    last = seeds.query("measure == 'entropy' and labels == 60").accuracy
    assert last.min() > 0.3
    assert f"{last.mean():.4f} ± {stats.sem(last):.4f}" in output
    assert summary.standard_error.iloc[-1] == pytest.approx(stats.sem(last))
    assert (folder / "accuracy.png").read_bytes().startswith(b"\x89PNG")

    status, _, errors = command(*arguments)
    assert status == 1 and "mutual_information is 0 for method=deterministic" in errors


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--measure=bald", "Unknown measure"),
        ("--rounds=1000", "there are 10,000"),
        ("--add=0", "--add must"),
        ("method=temperature", "no calibrator"),
        ("shift=rotation", "no effect"),
    ],
)
def test_refusals(command, argument, message):
    status, _, errors = command("acquire", argument)
    assert status == 1 and message in errors
