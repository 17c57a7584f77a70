import hydra
import numpy as np
import pytest
import yaml

from shiftbench.settings import compose as config
from shiftbench.settings.auto import settle


@pytest.fixture
def compositions(monkeypatch):
    made, compose = [], hydra.compose

    def counted(*arguments, **keywords):
        made.append(arguments)
        return compose(*arguments, **keywords)

    monkeypatch.setattr(hydra, "compose", counted)
    return made


def test_seeds_share_a_composition_and_still_reach_interpolations(compositions):
    arguments = ["seed=range(0,5)", "results_dir=runs/${seed}"]
    jobs = [job.values for job in config.compose(arguments, multirun=True)]
    assert [(x["seed"], x["results_dir"]) for x in jobs] == [(n, f"runs/{n}") for n in range(5)]
    assert len(compositions) == 2


def test_data_that_is_loaded_to_choose_a_network_follows_the_seed(tmp_path, random):
    rows = (f"{x:.6f},{'ab'[x > 0]}" for x in random.normal(size=200).tolist())
    (tmp_path / "table.csv").write_text("\n".join(["x,y", *rows]))
    data = ["dataset=file", f"dataset.path={tmp_path}/table.csv", "dataset.target=y"]
    swept = config.compose([*data, "seed=0,1", "dataset.split_seed=${seed}"], multirun=True)
    plain = config.compose([*data, "dataset.split_seed=1"], multirun=False)
    first, second, expected = (loaded.test.inputs for _, loaded in settle([*swept, *plain]))
    np.testing.assert_array_equal(second, expected)
    assert not np.array_equal(first, expected)


def test_composing_reads_no_data(command):
    data = "dataset=file", "dataset.path=missing.csv", "dataset.target=y"
    status, output, _ = command("run", "--show", *data, "method=mc_dropout", "network.widths=[3]")
    shown = yaml.safe_load(output)
    assert (status, shown["network"], shown["shift"]) == (0, "auto", "auto")
    assert shown["method"]["rate"] == "${suggested.dropout_rate}"
    shown = yaml.safe_load(command("run", "--show", *data, "network=mlp", "train.epochs=3")[1])
    assert (shown["train"]["epochs"], shown["shift"]) == (3, "auto")
