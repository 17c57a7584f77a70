"""Each calibrator's fit, from arrays in memory, beside the peers' own. Both sides use the CPU.

A peer keeps its default stopping rule, which may end its fit before the optimum that ours reaches.
"""

import functools
from pathlib import Path

import inputs
import numpy as np
from case import Case, Work, and_tenfold

TU = "torch-uncertainty"
PEERS = {
    "temperature": {"PyTorch": "temperature_by_lbfgs", "scikit-learn": "temperature"},
    "ensemble_temperature": {},
    "order_preserving": {},
    "multiclass_isotonic": {"scikit-learn": "multiclass_isotonic"},
    "vector": {TU: "vector"},
    "matrix": {"scikit-learn": "logistic_regression", TU: "matrix"},
    "dirichlet": {},
    "gaussian_process": {},
    "dirichlet_gp": {},
    "platt": {"scikit-learn": "platt"},
    "histogram": {TU: "histogram", "netcal": "histogram_in_netcal"},
    "isotonic": {TU: "isotonic"},
    "bbq": {"netcal": "bbq"},
    "scaling_binning": {"uncertainty-calibration": "scaling_binning"},
    "can": {},
}
"""The functions of peer_calibrators.py, by package. torch-uncertainty's Dirichlet calibration does
not search for its penalties, and its BBQ stops at 15 bins, so neither is the same computation."""
FEW_CLASSES = ("matrix", "dirichlet", "dirichlet_gp", "bbq")
"""The first three refuse more than 100 classes, and netcal's BBQ would take minutes."""


def ours(name: str, file: Path) -> Work:
    from shiftbench import calibrate

    return functools.partial(calibrate, name, **np.load(file))


def theirs(function: str, file: Path) -> Work:
    import peer_calibrators

    return functools.partial(getattr(peer_calibrators, function), **np.load(file))


def case(name: str, classes: int, rows: int) -> Case:
    return Case(
        f"calibrator {name}",
        f"{rows:,} × {classes:,} logits",
        functools.partial(ours, name),
        {x: functools.partial(theirs, f) for x, f in PEERS[name].items()},
        functools.partial(inputs.predictions, rows, classes),
        budget=2 if name == "temperature" else 0.5,
    )


def regression_case(name: str, rows: int) -> Case:
    return Case(
        f"calibrator {name}",
        f"{rows:,} Gaussians",
        functools.partial(ours, name),
        {"netcal": functools.partial(theirs, name)} if name == "variance_scaling" else {},
        functools.partial(inputs.gaussians, rows),
        budget=0.5,
    )


def cases(name: str) -> list[Case]:
    small_and_large = and_tenfold(functools.partial(case, name, 10), 5_000, peers=name != "bbq")
    if name == "temperature":
        return [*small_and_large, case(name, 37, 200_000), case(name, 1_000, 25_000)]
    return [*small_and_large, case(name, 37 if name in FEW_CLASSES else 1_000, 2_000)]


CASES = [
    *(each for name in PEERS for each in cases(name)),
    *and_tenfold(functools.partial(regression_case, "variance_scaling"), 5_000),
    *and_tenfold(functools.partial(regression_case, "conformal_intervals"), 5_000),
]
