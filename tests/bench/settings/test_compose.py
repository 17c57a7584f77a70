import hydra
import numpy as np
import pytest
import yaml
from hypothesis import assume, given
from hypothesis import strategies as st

from shiftbench.settings import compose as config
from shiftbench.settings.auto import settle
from shiftbench.settings.loader import parse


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


@pytest.mark.parametrize(
    ("argument", "values"),
    [
        ("dataset.path=data (1).csv", ["data (1).csv"]),
        ("dataset.path='data (1).csv'", ["data (1).csv"]),
        ("dataset.path=Zoë's [new] a=b#.csv", ["Zoë's [new] a=b#.csv"]),
        ("dataset.path=C:\\data\\", ["C:\\data\\"]),
        ("dataset.path=a (1).csv,b.csv", ["a (1).csv", "b.csv"]),
        ("dataset.path=choice(a.csv,b.csv)", ["a.csv", "b.csv"]),
        ("dataset.path=May, final.csv", ["May, final.csv"]),
        ("dataset.path=${oc.env:UNSET,x} (${seed}).csv", ["x (0).csv"]),
        ("dataset.target=true", ["true"]),
        ("dataset.target=2024_01,1.10", ["2024_01", "1.10"]),
        ("dataset.target='cost, net'", ["cost, net"]),
        ("dataset.target=null", [None]),
        ("dataset.drop=[007, size (m²)]", [["007", "size (m²)"]]),
        ("dataset.drop=[a,'b, c']", [["a", "b, c"]]),
        ("dataset.drop=[],[1e3]", [[], ["1e3"]]),
    ],
)
def test_paths_and_names_are_text(tmp_path, monkeypatch, argument, values):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "May, final.csv").touch()
    jobs = config.compose(["dataset=file", argument], multirun=True)
    key = argument.partition("=")[0].removeprefix("dataset.")
    assert [job.values["dataset"][key] for job in jobs] == values


@given(
    st.text(st.characters(exclude_categories=("C", "Z"), exclude_characters="$,'\""), min_size=1)
)
def test_any_name_comes_through(name):
    assume(name != "null")
    assert parse(f"dataset.target={name}").value() == name
