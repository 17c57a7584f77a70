"""Results that an earlier release wrote must always open."""

import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import shiftbench
from shiftbench.store import migration, training_log
from shiftbench.store.runs import run_folder


def test_results_of_the_first_format_still_open(checkout, command):
    """Never remake this folder: add one for a new format beside it."""
    stored = checkout / "tests/bench/store/format_1"
    shutil.copytree(stored / "results", "results")
    table = shiftbench.load_results()
    pd.testing.assert_frame_equal(
        table, shiftbench.load_results("results/results.csv"), check_dtype=False
    )
    assert set(table.dataset) == {"breast_cancer", "diabetes"}
    status, output, _ = command("compare", "--against", "deterministic")
    assert (status, "temperature" in output, "diabetes" in output) == (0, True, True)
    assert command("report")[0] == 0
    assert "Finished: 4\n" in (output := command("status")[1])
    assert "Training diverged" in output

    scaled = table[table.method == "temperature"].iloc[0]
    fitted = shiftbench.load_calibrator(stored / "temperature.npz")
    assert fitted.temperature == pytest.approx(scaled.temperature, rel=1e-5)
    for row in table.itertuples():
        folder = run_folder(Path("results"), row.run)
        assert folder.examples(row.test_set)["nll"].mean() == pytest.approx(row.nll)
        assert training_log.epochs(folder, 0) == 3


def test_repeating_a_command_of_the_first_format_replaces_its_rows(checkout, command):
    shutil.copytree(checkout / "tests/bench/store/format_1" / "results", "results")
    before = shiftbench.load_results()
    settings = "dataset=diabetes", "train.epochs=3", "severities=[1,2]"
    assert command("run", *settings)[0] == 0
    status, output, _ = command("compare", "--dataset=diabetes", "--against=deterministic")
    assert status == 0 and "(inputs" not in output

    (renewal,) = output.partition("To renew the runs made with older code:\n")[2].splitlines()
    assert command(*shlex.split(renewal)[1:], settings[-1])[0] == 0
    after = shiftbench.load_results()
    compared = ["method", "variant", "shift", "severity", "nll"]
    pd.testing.assert_frame_equal(after[compared], before[compared], rtol=1e-3)
    assert ((after.run != before.run) == (after.dataset == "diabetes")).all()
    assert "renew" not in after


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("mine.models.swish", "swish", True),
        ("data/w.npy", "w.npy#0123", True),
        ("0123456789abcdef", "#0123", True),
        ("data/w.npy", "v.npy#0123", False),
        ("0123456789abcdef", "#4567", False),
        ("relu", "elu", False),
        (1, 2, False),
    ],
)
def test_settings_of_the_first_format_are_recognised(old, new, same):
    assert migration.same_settings({"method.x": old}, {"method.x": new}) == same
