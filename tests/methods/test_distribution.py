"""Classification and regression keep the one contract of `Distribution` and `PerExample`."""

import numpy as np
import pytest

import shiftbench
from shiftbench.methods.predictions.categorical import Samples
from shiftbench.methods.predictions.gaussian import GaussianSamples
from shiftbench.metrics.evidence import per_example

VALUES = np.random.default_rng(0).random((3, 20, 4))
LABELS = np.arange(20) % 4
BOTH = pytest.mark.parametrize(
    "prediction", [Samples(VALUES).pool(), GaussianSamples(VALUES[..., 0], VALUES[..., 1]).pool()]
)


@BOTH
def test_rows_join_and_arrays_lose_nothing(prediction):
    joined = prediction.join([prediction.rows(slice(7)), prediction.rows(slice(7, None))])
    restored = type(prediction).from_arrays(joined.arrays())
    np.testing.assert_equal(vars(restored), vars(prediction))


@BOTH
@pytest.mark.parametrize("labels", [LABELS, None])
def test_stored_outcomes_give_the_same_metrics(prediction, labels):
    outcomes = per_example(prediction, labels)
    assert outcomes.from_arrays(outcomes.arrays()).summary() == pytest.approx(outcomes.summary())


def test_the_calibrator_none_leaves_a_gaussian_as_it_is():
    arrays = {"mean": [1.0, 2.0], "std": [3.0, 4.0]}
    calibration = shiftbench.calibrate("none", targets=[0, 1], **arrays)
    np.testing.assert_array_equal(calibration(**arrays), list(arrays.values()))
