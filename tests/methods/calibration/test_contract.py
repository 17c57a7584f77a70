"""What every calibrator promises, on ordinary and on awkward validation data."""

import copy
import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import ThreadpoolController

from shiftbench.core.atomic import read_arrays, write_arrays
from shiftbench.core.errors import InputError
from shiftbench.methods.calibration import saving, solving
from shiftbench.methods.predictions.categorical import Prediction, Samples
from shiftbench.settings.options import built_in, suiting

ALL = {x: built_in("calibrator", x) for x in suiting("calibrator", "classification")}
ALL["order_invariant"] = dataclasses.replace(ALL["order_preserving"], order_invariant=True)
KEEP_CLASS = [
    *("temperature", "ensemble_temperature", "multiclass_isotonic"),
    *("order_preserving", "order_invariant"),
]
SCALE_FREE = [
    *("vector", "matrix", "order_preserving", "gaussian_process", "dirichlet_gp"),
]
every = pytest.mark.parametrize("name", ALL)


def pooled(logits):
    return Samples(np.asarray(logits)[None]).pool()


def overconfident(rows=300, classes=4, seed=0):
    """Logits that are 3 times too large, and labels."""
    random = np.random.default_rng(seed)
    logits = 2 * random.standard_normal((rows, classes))
    return 3 * logits, np.argmax(logits + random.gumbel(size=logits.shape), axis=1)


def nll(log_probs, labels):
    return -log_probs[np.arange(len(labels)), labels].mean()


def awkward(case):
    rows, classes = {"two classes": (200, 2), "few rows": (24, 10)}.get(case, (200, 4))
    logits, labels = overconfident(rows, classes)
    if case in ("absent class", "masked class", "large mask"):
        labels = np.minimum(labels, 2)
        logits[:, 3] += {"absent class": 0, "masked class": -np.inf, "large mask": -1e9}[case]
    if case == "zeros and ones":
        logits[logits < logits.max(axis=1, keepdims=True) - 5] = -np.inf
    if case == "float32 columns":
        logits = np.asfortranarray(logits, np.float32)
    return pooled(logits * {"huge": 1e6, "tiny": 1e-6}.get(case, 1)), labels


def assert_distribution(log_probs, prediction):
    assert log_probs.shape == prediction.log_probs.shape
    np.testing.assert_allclose(np.exp(log_probs).sum(axis=1), 1, atol=1e-5)
    assert np.isfinite(log_probs[np.isfinite(prediction.log_probs)]).all()


@every
@pytest.mark.parametrize(
    "case",
    [
        *("two classes", "few rows", "absent class", "masked class", "large mask"),
        *("zeros and ones", "float32 columns", "huge", "tiny"),
    ],
)
def test_gives_distributions_row_by_row(name, case):
    prediction, labels = awkward(case)
    before = copy.deepcopy(prediction)
    fitted = ALL[name].fit(prediction, labels)
    whole = fitted.log_probs(prediction)
    assert_distribution(whole, prediction)
    for rows in (slice(1), slice(5, 20)):
        np.testing.assert_allclose(fitted.log_probs(prediction.rows(rows)), whole[rows], atol=1e-5)
    np.testing.assert_equal(prediction.arrays(), before.arrays())
    unseen = pooled(30 * overconfident(50, whole.shape[1], seed=1)[0])
    assert_distribution(fitted.log_probs(unseen), unseen)


@every
@pytest.mark.parametrize("case", ["all right", "all wrong", "uniform", "one-hot", "one row"])
def test_degenerate_data_fits_or_is_refused_by_name(name, case):
    logits, labels = overconfident(1 if case == "one row" else 40)
    labels = {"all right": logits.argmax(1), "all wrong": logits.argmin(1)}.get(case, labels)
    one_hot = np.where(logits == logits.max(axis=1, keepdims=True), 0, -np.inf)
    prediction = pooled({"uniform": 0 * logits, "one-hot": one_hot}.get(case, logits))
    try:
        fitted = ALL[name].fit(prediction, labels)
    except InputError as error:
        assert name in str(error)
    else:
        assert_distribution(fitted.log_probs(prediction), prediction)


@pytest.mark.parametrize("name", sorted(ALL.keys() - {"none", "can"}))
def test_repairs_most_of_an_overconfident_model(name):
    logits, labels = overconfident(6000)
    fitted = ALL[name].fit(pooled(logits[:2000]), labels[:2000])
    test = pooled(logits[2000:])
    before, after, ideal = (
        nll(log_probs, labels[2000:])
        for log_probs in (
            test.log_probs,
            fitted.log_probs(test),
            pooled(logits[2000:] / 3).log_probs,
        )
    )
    coarse = name in ("histogram", "scaling_binning", "bbq", "dirichlet_gp")
    assert after - ideal < (0.5 if coarse else 0.1) * (before - ideal)


@pytest.mark.parametrize("name", KEEP_CLASS)
@settings(max_examples=8)
@given(seed=st.integers(0, 999), classes=st.integers(2, 8), decades=st.integers(-8, 8))
def test_keeps_the_predicted_class(name, seed, classes, decades):
    logits, labels = overconfident(400, classes, seed)
    fitted = ALL[name].fit(pooled(logits[:150] * 10.0**decades), labels[:150])
    for stretch in (0.01, 1, 100):
        test = pooled(logits[150:] * 10.0**decades * stretch)
        np.testing.assert_array_equal(fitted.log_probs(test).argmax(1), test.log_probs.argmax(1))


@pytest.mark.parametrize("name", SCALE_FREE)
@pytest.mark.parametrize("factor", [1e-5, 1e5])
def test_logit_scale_and_offset_do_not_matter(name, factor):
    logits, labels = overconfident()
    plain, scaled = (
        np.exp(ALL[name].fit(x, labels).log_probs(x))
        for x in (pooled(logits), pooled((logits + 50) * factor))
    )
    np.testing.assert_allclose(scaled, plain, atol=5e-3)


@every
def test_a_refit_and_a_saved_copy_agree_exactly(name, tmp_path):
    prediction, labels = awkward("masked class")
    write_arrays(tmp_path / "a.npz", *saving.to_arrays(ALL[name].fit(prediction, labels)))
    loaded = saving.from_arrays(*read_arrays(tmp_path / "a.npz"))
    again = ALL[name].fit(prediction, labels)
    np.testing.assert_allclose(
        loaded.log_probs(prediction), again.log_probs(prediction), atol=1e-12
    )


@every
def test_files_of_the_first_release_still_open(name, checkout):
    """Never remake these files: add new ones beside them."""
    arrays, about = read_arrays(checkout / "tests/methods/calibration/saved" / f"{name}.npz")
    log_probs = saving.from_arrays(arrays, about).log_probs(pooled(arrays["logits"]))
    np.testing.assert_allclose(np.exp(log_probs), arrays["expected"], atol=1e-9)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"one_vs_rest"', '"numpy.ndarray"'),
        ('"one_vs_rest"', '"scale"'),
        ('"steps"', '"temperature"'),
        ('"kind"', '"type"'),
        ('"rows"', '"lines"'),
        (', "rows": 300', ""),
        ("300", '"300"'),
        ("300", "-1"),
        ("300", "NaN"),
        ('"fitted.curves.0.tops"', '"missing"'),
        ('"fitted.curves.0.tops"', '["missing"]'),
        *(('"fitted.curves.0.values"', f'"{bad}"') for bad in ("short", "text", "nan", "negative")),
    ],
)
def test_a_malformed_file_is_refused(old, new):
    logits, labels = overconfident()
    arrays, about = saving.to_arrays(ALL["histogram"].fit(pooled(logits), labels))
    arrays |= {"short": np.ones(2), "text": np.full(15, "a")}
    arrays |= {"nan": np.full(15, np.nan), "negative": -np.ones(15)}
    with pytest.raises(InputError, match="saved calibrator"):
        saving.from_arrays(arrays, json.loads(json.dumps(about).replace(old, new)))


def test_a_users_own_class_is_not_saved():
    with pytest.raises(InputError, match="Only built-in"):
        saving.to_arrays(dataclasses.make_dataclass("Mine", [])())


@pytest.mark.parametrize("name", ["matrix", "dirichlet", "dirichlet_gp", "order_invariant"])
def test_too_many_classes_are_refused(name):
    with pytest.raises(InputError, match="at most 100 classes; got 101"):
        ALL[name].fit(Prediction(np.full((5, 101), -np.log(101)), {}), np.arange(5))


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        *(("dirichlet", "strengths", value) for value in ([], 1, [-1])),
        *(("order_preserving", "hidden", value) for value in (10, [0])),
        ("order_preserving", "order_invariant", "no"),
        ("histogram", "bins", 0),
        ("can", "threshold", 2),
    ],
)
def test_bad_settings_are_refused(name, setting, value):
    with pytest.raises(InputError, match=f"calibrator.{setting}"):
        dataclasses.replace(ALL[name], **{setting: value})


def test_a_search_that_does_not_converge_is_an_error():
    def unbounded(x):
        return -x.sum(), np.ones_like(x)

    with pytest.raises(InputError, match="mine calibrator did not converge"):
        solving.minimise("mine", unbounded, np.zeros(2))
    with pytest.raises(InputError, match="mine calibrator did not converge"):
        solving.minimise_convex("mine", unbounded, lambda _: np.eye(2)[None], np.zeros((1, 2)))


def test_a_search_uses_one_blas_thread_and_gives_the_others_back():
    blas, seen = ThreadpoolController().select(user_api="blas"), set()

    def objective(x):
        seen.update(library["num_threads"] for library in blas.info())
        return x @ x, 2 * x

    with blas.limit(limits=2):
        before = blas.info()
        solving.minimise("any", objective, np.ones(2))
        assert seen <= {1}
        assert blas.info() == before
