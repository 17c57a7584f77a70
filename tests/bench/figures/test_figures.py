"""Figures plot the right numbers, on made-up run folders."""

import io
import subprocess
import sys
import zlib

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats

from shiftbench import load_results
from shiftbench.comparison.grid import CONTENDER, contender_name
from shiftbench.core.errors import InputError
from shiftbench.figures import confidence, cost, pictures, reliability, severity, style
from shiftbench.figures.gallery import gallery
from shiftbench.metrics.outcomes import Outcomes
from shiftbench.store import worst_examples
from shiftbench.store.runs import Labels, Run, run_folder, run_id

N, ODD = 300, r"_$\mine$"
CLASSES = ("cat", r"$\dog$", "a very long name")
IMAGES = np.broadcast_to(np.arange(N, dtype=np.uint8)[:, None, None, None], (N, 200, 100, 3))
SETS = [
    ("clean", 0, None, "", ""),
    *(("rotation", x, 15 * x, "°", "") for x in (1, 2)),
    *((name, x, None, "", "corruptions") for name in ("blur", "fog", "snow") for x in (1, 2)),
    ("ood/noise", 0, None, "", ""),
]


def file_run(folder, method, seed, *, variant="", calibrator="none", passes=1, dataset="toy"):
    labels = Labels(dataset, "lenet", method, calibrator, variant, seed)
    run = Run(run_id(method, f"{zlib.crc32(str(labels).encode())}"), labels, {"x": variant}, "", {})
    random, rows = np.random.default_rng(list(run.id.encode())), []
    place = run_folder(folder, run.id)
    for key, (shift, level, amount, unit, suite) in enumerate(SETS):
        doubt = 0.66 * random.beta(0.3 + 0.1 * key, 1.5, N)
        wrong = random.random(N) < doubt * (1 + level / 3)
        truth = np.arange(N) % 3
        scores = {"entropy": 1.5 * doubt, "mutual_information": doubt * (passes > 1)}
        ood = shift.startswith("ood/")
        seen = Outcomes((truth + wrong) % 3, doubt, scores, None if ood else truth)
        place.put_examples(str(key), seen.arrays())
        row = {"shift": shift, "severity": level, "amount": amount, "unit": unit, "suite": suite}
        row |= {"test_set": str(key), "inputs": "#0", "examples": N, "passes": passes}
        row |= {"parameters": 6000 * passes, "train_seconds": passes * (2 + random.random())}
        row |= {"predict_seconds": 0.03 * passes, **{k: x.mean() for k, x in scores.items()}}
        if not ood:
            row |= {"accuracy": 1 - wrong.mean(), "nll": doubt.mean(), "brier": doubt.mean() / 2}
            row |= {"ece": abs(wrong.mean() - doubt.mean())}
        rows.append(row)
    worst_examples.keep(place, "0", IMAGES, CLASSES)
    place.record(run, rows)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    for seed in (1, 2, 3):
        file_run(folder, "deterministic", seed)
        file_run(folder, "ensemble", seed, passes=5)
        file_run(folder, "ensemble", seed, passes=3, variant="members=3")
    file_run(folder, "ensemble", 1, passes=2, variant="members=2 epochs=9")
    file_run(folder, ODD, 2)
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return load_results(folder)


@pytest.fixture(scope="module")
def single(results):
    return results[results.method == "deterministic"]


def outcomes_of(folder, rows, shift, level=0):
    row = rows.query("shift == @shift and severity == @level and seed == 1").iloc[0]
    return Outcomes.from_arrays(run_folder(folder, row.run).examples(row.test_set))


def test_severity_has_students_bands_by_amount_and_pools_a_suite(single):
    rotation, suite = severity.against_severity(single, "nll").axes
    turned = single[single["shift"].isin(["clean", "rotation"])].groupby("severity").nll
    assert_allclose(rotation.lines[0].get_xydata(), np.c_[[0, 15, 30], turned.mean()])
    band = pd.DataFrame(rotation.collections[0].get_paths()[0].vertices).groupby(0)[1]
    assert_allclose(
        [band.min(), band.max()], stats.t.interval(0.95, 2, turned.mean(), turned.sem())
    )
    pooled = single[single.suite != ""].groupby("severity").nll.mean()
    assert_allclose(suite.lines[0].get_xydata()[1:], np.c_[[1, 2], pooled])


def test_severity_says_when_it_leaves_shifts_out(single):
    fog = single[single["shift"] == "fog"].assign(suite="")
    many = pd.concat([single, *(fog.assign(shift=f"fog{x}") for x in range(12))])
    figure = severity.against_severity(many)
    assert (figure.get_suptitle(), figure.axes[0].get_title()) == ("12 of 14 shifts", "rotation")


def test_boxes_span_the_shifts_that_all_methods_have(results, single):
    other = results[(results.method == ODD) & (results["shift"] != "fog")]
    (axes,) = severity.boxes(pd.concat([single, other]), metrics=["nll"]).axes
    means = single.query("severity == 2 and shift in ('blur', 'snow')").groupby("shift").nll.mean()
    whiskers, boxes = axes.collections[2:]
    assert_allclose(whiskers.get_segments()[2][:, 1], [means.min(), means.max()])
    assert_allclose(np.unique(boxes.get_paths()[2].vertices[:, 1]), means.quantile([0.25, 0.75]))
    assert_allclose(axes.lines[1].get_ydata()[2], means.median())


def test_reliability_bins_each_set(folder, single):
    above, below = reliability.reliability_by_method(single, folder, "rotation 30°").axes
    for index, test_set in enumerate([("clean", 0), ("rotation", 2)]):
        seen = outcomes_of(folder, single, *test_set)
        table = pd.DataFrame({"confidence": seen.confidence, "correct": seen.correct})
        bins = table.groupby(pd.cut(table.confidence, np.linspace(0, 1, 16)), observed=False)
        assert_allclose(above.lines[index].get_xydata(), bins.mean().dropna())
        assert_allclose(below.patches[index].get_data().values, bins.size())


def test_threshold_and_risk_count_the_confident_examples(folder, single):
    seen = outcomes_of(folder, single, "rotation", 2)
    _, accuracy, _, count = confidence.against_threshold(single, folder, "rotation 30°").axes
    kept = seen.confidence >= 0.8
    assert_allclose(accuracy.lines[0].get_xydata()[80], [0.8, seen.correct[kept].mean()])
    assert count.lines[0].get_ydata()[80] == kept.sum()
    assert np.isnan(accuracy.lines[0].get_ydata()[count.lines[0].get_ydata() < 20]).all()

    _, risk = confidence.risk_against_coverage(single, folder, "rotation 30°").axes
    wrong = ~seen.correct[np.argsort(seen.doubt)]
    coverage, rates = risk.lines[0].get_data()
    assert coverage[-1] == 1
    assert_allclose(rates, [wrong[: round(N * share)].mean() for share in coverage])


def test_the_shifted_set_is_that_of_median_accuracy(folder, results):
    rows = results[(results.method == ODD) & (results.severity == 1) & (results.suite != "")]
    (axes,) = confidence.risk_against_coverage(rows, folder).axes
    assert axes.get_title().startswith(rows.sort_values("accuracy")["shift"].iloc[1])


def test_histograms_are_shares_for_the_methods_with_the_score(folder, results):
    figure = confidence.uncertainty_histograms(results, folder, "mutual_information")
    assert [axes.get_title()[:8] for axes in figure.axes] == ["ensemble"] * 3
    rows = results.query("method == 'ensemble' and variant == ''")
    for patch, shift in zip(figure.axes[0].patches, ("clean", "ood/noise"), strict=True):
        shares, edges, _ = patch.get_data()
        scores = outcomes_of(folder, rows, shift).scores["mutual_information"]
        assert_allclose(shares.cumsum()[:-1], [100 * np.mean(scores < x) for x in edges[1:-1]])
        assert_allclose(shares.sum(), 100)


def test_cost_is_in_the_units_of_its_axes(single):
    shifted = single[single.severity > 0]
    points = [axes.lines[1].get_xydata()[0] for axes in cost.against_cost(single).axes[3:]]
    costs = 6, shifted.train_seconds.mean(), 1000 * 0.03 / N
    assert_allclose(points, [(x, shifted.nll.mean()) for x in costs])


def test_ensemble_sizes_join_only_runs_that_agree_otherwise(results):
    (line,) = cost.against_ensemble_size(results, ["nll"]).axes[0].lines
    rows = results.query("shift == 'clean' and method != @ODD and passes != 2")
    assert_allclose(line.get_xydata(), np.c_[[1, 3, 5], rows.groupby("passes").nll.mean()])


def test_mistakes_are_the_most_confident_and_small(folder, single):
    seen = outcomes_of(folder, single, "clean")
    worst = [index for index in np.argsort(seen.doubt) if not seen.correct[index]][:8]
    (axes,) = pictures.confident_mistakes(single, folder).axes
    assert [image.get_array()[0, 0, 0] for image in axes.images] == [x % 256 for x in worst]
    assert axes.images[0].get_array().shape == (96, 48, 3)
    for text, index in zip(axes.texts[1:], worst, strict=True):
        said, _, label = text.get_text().split("\n")
        assert said.startswith(f"said {CLASSES[seen.predicted[index]][:9]}")
        assert label.startswith(f"is {CLASSES[index % 3][:9]}")


def contenders(*labels):
    table = pd.DataFrame([("lenet", *each) for each in labels], columns=CONTENDER)
    return table.assign(name=[contender_name(x) for x in table.itertuples()])


def test_looks_are_distinct_and_keep_to_the_method():
    plain = [(name, "none", "") for name in (*style.METHODS, *(f"mine{x}" for x in range(20)))]
    variants = [("ensemble", f"calibrator{x}", "") for x in range(18)]
    together = style.looks(contenders(*plain, *variants))
    assert len(set(together.values())) == len(together)
    for labels in (*plain, *variants):
        (alone,) = style.looks(contenders((labels[0], "none", ""))).values()
        look = together[contenders(labels).name[0]]
        assert look.colour == alone.colour
        assert look == alone or labels[0] not in style.METHODS or labels in variants


def test_a_setting_that_all_share_changes_no_look():
    plain, changed = (
        style.looks(contenders(*((name, "none", variant) for name in style.METHODS)))
        for variant in ("", "epochs=2")
    )
    assert list(plain.values()) == list(changed.values())


def test_colours_read_on_white_and_on_dark_grey():
    """By the contrast ratio of WCAG 2."""
    for colour in (*style.OTHER_COLOURS, *(look.colour for look in style.METHODS.values())):
        luminance = ((np.array(to_rgb(colour)) + 0.055) / 1.055) ** 2.4 @ (0.2126, 0.7152, 0.0722)
        assert min(1.05 / (luminance + 0.05), (luminance + 0.05) / 0.066) > 2.5, colour


def test_every_entry_renders_with_names_as_text_and_a_clear_legend(folder, results):
    entries = gallery(results, folder)
    assert len({entry.name for entry in entries}) == 12
    for entry in entries:
        figure = entry.draw()
        figure.savefig(io.BytesIO(), format="raw")
        named = any(ODD in text.get_text() for text in figure.findobj(Text))
        assert named != entry.name.endswith(("size", "information")), entry.name
        for legend in figure.legends:
            box = legend.get_window_extent()
            assert box.x0 >= 0 and box.x1 <= figure.bbox.x1
            assert not any(box.overlaps(axes.bbox) for axes in figure.axes)


def test_the_gallery_skips_what_is_missing_and_keeps_data_sets_apart(results, tmp_path):
    assert len(gallery(results, None)) == len(gallery(results, tmp_path)) == 6
    (entry,) = gallery(results.query("method == @ODD and shift == 'clean'"), None)
    assert "One seed" in entry.caption
    both = pd.concat([results.assign(dataset="a/b"), results.assign(dataset="A.B")])
    assert len({entry.name for entry in gallery(both, None)}) == 12
    with pytest.raises(InputError, match="one data set"):
        severity.against_severity(both)


def test_figures_do_not_import_jax():
    check = "import sys, shiftbench.figures.gallery; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
