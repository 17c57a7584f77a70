import hydra
import numpy as np
import pytest

from shiftbench.settings import compose as config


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
    (plain,) = config.compose([*data, "dataset.split_seed=1"], multirun=False)
    np.testing.assert_array_equal(swept[1].data.test.inputs, plain.data.test.inputs)
    assert not np.array_equal(swept[0].data.test.inputs, plain.data.test.inputs)
