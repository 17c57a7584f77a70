"""Results that an earlier release wrote must always open."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import shiftbench
from shiftbench import store, training_log


def test_results_of_the_first_format_still_open(checkout, command):
    """Never remake this folder: add one for a new format beside it."""
    stored = checkout / "tests" / "bench" / "format_1"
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
        folder = store.run_folder(Path("results"), row.run)
        assert folder.examples(row.test_set)["nll"].mean() == pytest.approx(row.nll)
        assert training_log.epochs(folder, 0) == 3
