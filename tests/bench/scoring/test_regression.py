"""Regression's metrics, calibrators and `score`, against SciPy and known truths."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import shiftbench
from shiftbench.cli.main import main
from shiftbench.core.errors import InputError
from shiftbench.methods.calibration.spread import ConformalIntervals
from shiftbench.methods.predictions.gaussian import GaussianSamples


def drawn(rows, *, too_narrow=1.0, seed=0, prefix=""):
    random = np.random.default_rng(seed)
    mean, std = 50 + 9 * random.standard_normal(rows), random.uniform(0.5, 4, rows)
    arrays = {"targets": random.normal(mean, std), "mean": mean, "std": std / too_narrow}
    return {prefix + name: array for name, array in arrays.items()}


def test_metrics_agree_with_scipy_and_with_integration():
    given = drawn(12, too_narrow=1.5)
    targets, mean, std = given.values()
    normal = stats.norm(mean, std)

    def crps(y, mean, std):
        below = integrate.quad(lambda t: stats.norm.cdf(t, mean, std) ** 2, y - 60, y)[0]
        return below + integrate.quad(lambda t: stats.norm.sf(t, mean, std) ** 2, y, y + 60)[0]

    levels = np.arange(1, 100) / 100
    expected = {
        "rmse": np.linalg.norm(targets - mean) / 12**0.5,
        "nll": -normal.logpdf(targets).mean(),
        "crps": np.mean(list(map(crps, targets, mean, std))),
        "quantile_error": np.mean([abs(np.mean(targets <= normal.ppf(p)) - p) for p in levels]),
        "aleatoric_variance": normal.var().mean(),
        "epistemic_variance": 0,
    }
    for percent in (50, 90, 95):
        low, high = normal.interval(percent / 100)
        expected[f"coverage_{percent}"] = np.mean((low <= targets) & (targets <= high))
        expected[f"width_{percent}"] = np.mean(high - low)
    assert shiftbench.score(**given) == pytest.approx(expected)


def test_members_pool_to_the_moments_of_their_mixture():
    means, stds = np.array([1.0, 2.0, 6.0]), np.array([0.5, 1.0, 2.0])
    grid = np.linspace(-20, 30, 5001)
    density = stats.norm.pdf(grid[:, None], means, stds).mean(axis=1)
    mean = np.trapezoid(grid * density, grid)
    variance = np.trapezoid((grid - mean) ** 2 * density, grid)
    pooled = GaussianSamples(1e9 + means[:, None], stds[:, None] ** 2).pool()
    assert pooled.moments[0] - [1e9, 0] == pytest.approx([mean, variance])
    assert pooled.scores["aleatoric_variance"] == pytest.approx([1.75])
    assert pooled.scores["epistemic_variance"] == pytest.approx([variance - 1.75])


def test_variance_scaling_minimises_the_validation_nll():
    validation = drawn(500, too_narrow=3, seed=1, prefix="val_")
    y, mean, std = validation.values()
    best = optimize.minimize_scalar(
        lambda s: -stats.norm.logpdf(y, mean, s * std).sum(), bounds=(0.1, 10)
    )
    given = drawn(4000, too_narrow=3)
    scored = shiftbench.score(**given, **validation, calibrator="variance_scaling")
    assert scored["std_scale"] == pytest.approx(best.x, rel=1e-4)
    assert scored["quantile_error"] < 0.02 < 0.1 < shiftbench.score(**given)["quantile_error"]


def test_conformal_intervals_cover_heavy_tails_at_the_exact_rate():
    """Of 20 exchangeable rows, each left out in turn, exactly ⌈20 × 0.9⌉ are covered."""
    targets, covered = np.random.default_rng(0).standard_cauchy(20), 0
    std = np.linspace(1, 2, 20)
    for row in range(20):
        rest = {
            "targets": np.delete(targets, row),
            "mean": np.zeros(19),
            "std": np.delete(std, row),
        }
        covered += shiftbench.score(
            targets=targets[[row]],
            mean=[0],
            std=std[[row]],
            **{f"val_{name}": array for name, array in rest.items()},
            calibrator=ConformalIntervals(),
        )["coverage_90"]
    assert covered == 18


def test_a_table_an_archive_and_arrays_agree(tmp_path):
    members = [drawn(30, seed=seed) for seed in range(3)]
    arrays = {name: np.stack([x[name] for x in members]) for name in ("mean", "std")}
    arrays["targets"] = members[0]["targets"]
    np.savez(tmp_path / "p.npz", **arrays)
    parts = [
        pd.DataFrame(x | {"targets": arrays["targets"], "member": i, "example": range(30)})
        for i, x in enumerate(members)
    ]
    pd.concat(parts).sample(frac=1, random_state=0).to_csv(tmp_path / "p.csv", index=False)
    expected = shiftbench.score(**arrays)
    assert expected["epistemic_variance"] > 1
    for name in ("p.npz", "p.csv"):
        assert shiftbench.score(tmp_path / name) == pytest.approx(expected)


def test_the_command_tries_the_calibrators_that_suit_and_keeps_the_best(tmp_path, capsys):
    given = drawn(200, too_narrow=3)
    np.savez(tmp_path / "p.npz", **given, ood_mean=[0, 0], ood_std=[50, 60])
    files = ["--plot", f"{tmp_path}/p.png", "--save", f"{tmp_path}/c.npz"]
    filing = ["--name", "mine", "--results", f"{tmp_path}/results"]
    main(["score", f"{tmp_path}/p.npz", "--calibrator", "all", "--json", *files, *filing])
    flat = json.loads(capsys.readouterr().out)
    assert flat["conformal_intervals/coverage_90"] == pytest.approx(0.9, abs=0.02)
    assert flat["ood_auroc"] == 1
    assert not any(name.endswith("/error") for name in flat)
    mean, std = shiftbench.load_calibrator(tmp_path / "c.npz")(mean=[7.0], std=[1.0])
    assert (mean[0], std[0]) == pytest.approx((7, 3), rel=0.15)
    fitted = shiftbench.calibrate(flat["recommended"], **given)
    assert fitted.std_scale == pytest.approx(std[0])
    main(["compare", "--results", f"{tmp_path}/results"])
    assert "crps on own_data" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"std": [1, 0, 1]}, "row 1 .*std is 0"),
        ({"mean": [1, 2, np.nan]}, "row 2 .*mean is not"),
        ({"targets": [np.inf, 2, 3]}, "row 0 .*target is not"),
        ({"targets": [1, 2]}, r"targets must have shape \(3,\)"),
        ({"std": None}, "std is missing"),
        ({"calibrator": "temperature"}, "temperature does not apply to regression"),
        ({"metrics": "aurc"}, "aurc does not apply to regression"),
        (drawn(8, prefix="val_") | {"calibrator": "conformal_intervals"}, "at least 9"),
    ],
)
def test_faults_are_named(change, message):
    with pytest.raises(InputError, match=message):
        shiftbench.score(**{"targets": [1, 2, 3], "mean": [1, 2, 2], "std": [1, 1, 1]} | change)
