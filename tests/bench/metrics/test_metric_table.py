import pytest

from shiftbench import InputError
from shiftbench.metrics.table import HIGHER, LOWER, NEITHER, MetricInfo, describe


@pytest.mark.parametrize(
    ("name", "direction"),
    [
        *[(x, HIGHER) for x in ("accuracy", "ood_auroc_energy", "brier_skill")],
        *[(x, LOWER) for x in ("val_nll", "ece_l2", "ood_fpr95", "train_seconds")],
        *[(x, NEITHER) for x in ("entropy", "ece_floor", "coverage_90", "my_own")],
    ],
)
def test_every_column_has_a_direction(name, direction):
    assert describe(name).direction == direction


def test_a_label_defaults_to_the_name():
    assert (describe("nll").label, describe("my_own").label) == ("NLL", "my own")


@pytest.mark.parametrize("fields", [{"direction": "up"}, {"label": 3}, {"headline": "yes"}])
def test_a_faulty_entry_is_refused(fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        MetricInfo("cost", **fields)
