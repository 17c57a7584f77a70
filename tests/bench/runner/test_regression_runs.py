"""Regression through the runner, on data whose mean and noise are known."""

import itertools

import jax
import numpy as np
import pytest
from scipy import stats

import shiftbench
from shiftbench.comparison.table import comparisons
from shiftbench.core.errors import InputError
from shiftbench.datasets.shifts.extrapolation import Extrapolation
from shiftbench.datasets.sources.standard_splits import StandardSplits
from shiftbench.figures.gallery import gallery
from shiftbench.methods.predictions import likelihood

ROWS, OFFSET = 600, 1e9


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A line with noise of 10 on its left half and 40 on its right, far from 0."""
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (ROWS, 1))
    std = np.where(x[:, 0] < 0, 10, 40)
    noise = random.normal(0, std)
    orders = np.stack([random.permutation(ROWS) for _ in range(2)])
    path = tmp_path_factory.mktemp("splits") / "line.npz"
    y = OFFSET + 200 * x[:, 0] + noise
    np.savez(path, x=x, y=y, train_idx=orders[:, :400], test_idx=orders[:, 400:])
    return path, noise[orders[:, 400:]], std[orders[:, 400:]]


def run(archive, *settings):
    path = archive[0]
    given = "dataset=splits", f"dataset.path={path}", f"results_dir={path.parent}/results"
    return shiftbench.run(*given, "train.epochs=15", *settings)


@pytest.mark.parametrize("method", ["deterministic", "ensemble", "mc_dropout", "svi", "laplace"])
def test_methods_come_near_the_truth_in_the_targets_units(archive, method):
    _, noise, std = archive
    (row,) = run(archive, f"method={method}").itertuples()
    assert row.rmse == pytest.approx(np.sqrt(np.mean(noise[0] ** 2)), rel=0.15)
    # Noise in training widens the predictions. Ignoring the input would cost 1.7.
    slack = 0.8 if method in ("mc_dropout", "svi") else 0.35
    assert row.nll == pytest.approx(-stats.norm.logpdf(noise[0], 0, std[0]).mean(), abs=slack)
    assert (row.epistemic_variance > 0) == (method != "deterministic")
    assert row.epistemic_variance < row.aleatoric_variance


def test_splits_pool_as_seeds_and_all_means_the_calibrators_that_suit(archive):
    rows = run(archive, "seed=0,1", "calibrator=all", "shift=feature_noise", "severities=[3]")
    assert set(rows.calibrator) == {"none", "variance_scaling", "conformal_intervals"}
    made = comparisons(rows)
    assert [x.quantity for x in made] == ["rmse", "nll", "crps", "coverage_90"]
    assert made[0].estimate.seeds.tolist() == [[2] * 3] * 2
    assert (made[0].estimate.mean[1] > 1.5 * made[0].estimate.mean[0]).all()
    entries = {x.name: x for x in gallery(rows, archive[0].parent / "results")}
    curve = entries["line-intervals"].draw().axes[0].lines[1].get_ydata()
    assert curve[89] == rows.coverage_90.iloc[0]


@pytest.mark.parametrize(
    "setting", ["method=sngp", "method=mixup", "method=temperature", "metric=aurc", "seed=2"]
)
def test_what_cannot_apply_says_so(archive, setting):
    with pytest.raises(InputError, match=r"does not apply to regression|from 0 to 1; got 2"):
        run(archive, setting)


def test_each_seed_gets_its_split_and_all_share_a_task(archive):
    data, stored = StandardSplits(str(archive[0])).load(), np.load(archive[0])
    for seed in range(2):
        own = data.for_seed(seed)
        assert own.task == data.task
        assert set(own.test.labels) == set(stored["y"][stored["test_idx"][seed]])
        fitted_on = {*own.train.labels, *own.validation.labels}
        assert fitted_on == set(stored["y"][stored["train_idx"][seed]])


def test_extrapolation_tests_beyond_every_training_row(archive):
    data = Extrapolation().withhold(StandardSplits(str(archive[0])).load())
    stored = np.load(archive[0])
    x_of = dict(zip(stored["y"], stored["x"][:, 0], strict=True))
    centre = np.mean([x_of[y] for y in StandardSplits(str(archive[0])).load().train.labels])
    reach = [np.abs([x_of[y] - centre for y in x.labels]) for x in (data.train, *data.withheld)]
    assert all(near.max() <= far.min() for near, far in itertools.pairwise(reach))
    assert sum(map(len, (data.train, data.validation, data.test, *data.withheld))) == ROWS
    assert len(data.train) == 252


def test_the_curvature_is_the_hessian_averaged_over_targets():
    """The Hessian is quadratic in the target, so μ ± σ give its expectation exactly."""
    outputs = np.array([[0.3, -0.7]], np.float32)
    mean, variance = likelihood.Normal().samples(outputs)
    hessian = jax.jit(jax.hessian(lambda row, target: likelihood.nll(row[None], target)[0]))
    both = [hessian(outputs[0], mean + sign * variance**0.5) for sign in (-1, 1)]
    assert likelihood.Normal().curvature(outputs) == pytest.approx(np.mean(both, axis=0), abs=1e-5)
