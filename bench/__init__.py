"""shiftbench: can you trust your model's uncertainty? (Ovadia et al., 2019)

Names are imported on first use, so that scoring and comparing never wait for JAX.
"""

import importlib
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shiftbench.api import evaluate, load_dataset, run
    from shiftbench.calibration import calibrate, load_calibrator
    from shiftbench.corrupting import corrupt
    from shiftbench.datasets.errors import InputError
    from shiftbench.results import load_results
    from shiftbench.scoring import score

__all__ = [
    "InputError",
    "calibrate",
    "corrupt",
    "evaluate",
    "load_calibrator",
    "load_dataset",
    "load_results",
    "run",
    "score",
]

IMPORTED_AT = time.time()

_MODULES = {
    "InputError": "datasets.errors",
    "calibrate": "calibration",
    "corrupt": "corrupting",
    "evaluate": "api",
    "load_calibrator": "calibration",
    "load_dataset": "api",
    "load_results": "results",
    "run": "api",
    "score": "scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'shiftbench' has no attribute '{name}'")
    return getattr(importlib.import_module(f"shiftbench.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
