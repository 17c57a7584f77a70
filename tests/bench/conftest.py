"""Made-up results, for the tests of the report."""

import numpy as np
import pytest

from shiftbench.store import results
from shiftbench.store.runs import Labels, Run, run_folder, run_id


@pytest.fixture
def file_runs(tmp_path):
    """Files a method's runs, whose metrics are `figures(severity, seed)`; gives the whole table.

    The sets are clean data and rotations by 30° to 180°.
    """

    def file_runs(method, figures, *, seeds=3, variant="", dataset="mnist", shift="rotation"):
        for seed in range(seeds):
            labels = Labels(dataset, "lenet", method, "none", variant, seed)
            key = np.random.default_rng(list(repr(labels).encode())).bytes(6).hex()
            run = Run(run_id(method, key), labels, {"note": variant}, {}, {"jax": "1"})
            rows = [
                {"shift": shift if x else "clean", "severity": x, "amount": 30 * x or None}
                | {"unit": "°", "suite": "", "inputs": "i", "test_set": str(x)}
                | figures(x, seed)
                for x in range(7)
            ]
            run_folder(tmp_path / "results", run.id).record(run, rows)
        return results.write_results(tmp_path / "results")

    return file_runs
