"""What needs no extra and no further process."""

import collections
import importlib.util

import pytest
from hypothesis import given
from hypothesis import strategies as st

import shiftbench
from shiftbench.launchers import resources
from shiftbench.launchers.partition import divide
from shiftbench.launchers.resources import Slot

MEMBERS = {"deterministic": "a", "temperature": "a", "ensemble": "abc", "dropout": "d", "svi": "e"}


def divided(seeds, **bounds):
    jobs = [(method, seed) for method in MEMBERS for seed in range(seeds)]
    needs = [[(network, seed) for network in MEMBERS[method]] for method, seed in jobs]
    shards = divide(needs, [seed for _, seed in jobs], **bounds)
    return [[jobs[job] for job in shard] for shard in shards]


def test_a_seed_stays_whole_while_every_worker_has_one():
    shards = divided(3, min_shards=2, max_shards=8)
    assert sorted(shards) == [[(method, seed) for method in MEMBERS] for seed in range(3)]


def test_one_seed_spreads_but_shared_networks_stay_together():
    def methods(workers):
        return [[x for x, _ in shard] for shard in divided(1, min_shards=workers, max_shards=1000)]

    assert methods(2) == [["deterministic", "temperature", "ensemble"], ["dropout", "svi"]]
    assert methods(256) == [["deterministic", "temperature", "ensemble"], ["dropout"], ["svi"]]


def test_many_seeds_are_joined_evenly():
    assert [len(shard) for shard in divided(12, min_shards=2, max_shards=4)] == [
        3 * len(MEMBERS)
    ] * 4


@given(
    st.lists(st.tuples(st.sets(st.integers(0, 9), max_size=3), st.integers(0, 3)), min_size=1),
    st.integers(1, 6),
    st.integers(0, 6),
)
def test_each_job_and_each_network_is_in_one_share(jobs, least, more):
    needs, groups = zip(*jobs, strict=True)
    shards = divide(needs, groups, least, least + more)
    assert all(shards) and len(shards) <= least + more
    assert sorted(job for shard in shards for job in shard) == list(range(len(jobs)))
    networks = [x for shard in shards for x in set().union(*(needs[job] for job in shard))]
    assert len(networks) == len(set(networks))


@given(st.integers(1, 20), st.integers(1, 20))
def test_workers_share_cores_only_where_there_are_too_few(cores, workers):
    parts = Slot(tuple(range(cores))).split(workers)
    users = collections.Counter(core for part in parts for core in part.cores)
    assert len(parts) == workers and all(part.cores for part in parts)
    assert len(users) == cores
    assert max(users.values()) == -(-workers // cores)


def test_each_worker_sees_a_gpu_of_its_own(monkeypatch):
    monkeypatch.setattr(resources, "has_gpu_support", lambda: True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6,7")
    machine = resources.this_machine()

    def seen(asked):
        parts = machine.split(machine.workers(asked))
        return [part.environment()["CUDA_VISIBLE_DEVICES"] for part in parts]

    assert seen(None) == ["4", "6", "7"]
    assert seen(2) == ["4", "6,7"]
    assert seen(6) == ["4", "4", "6", "6", "7", "7"]


def test_workers_are_counted_as_joblib_does():
    machine = Slot(tuple(range(64)))
    assert [machine.workers(x) for x in (None, 3, -1, -2, -99)] == [8, 3, 64, 63, 1]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("hydra/launcher=joblib", "shiftbench[local]"),
        ("hydra/launcher=submitit_slurm", "shiftbench[slurm]"),
        ("hydra/launcher=slurm", "submitit_slurm"),
        ("hydra.launcher.n_jobs=2", "needs a launcher"),
        ("hydra.sweep.dir=elsewhere", "only the launcher's"),
    ],
)
def test_refusals_name_the_cause(command, monkeypatch, tmp_path, setting, message):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda x: None if x == "hydra_plugins" else find(x)
    )
    status, _, errors = command("run", "-m", setting)
    assert status == 1 and message in errors
    assert not list(tmp_path.iterdir())


def test_python_points_to_the_command_line():
    with pytest.raises(shiftbench.InputError, match="arguments of `shiftbench run`"):
        shiftbench.run("hydra/launcher=joblib")
