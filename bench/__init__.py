"""shiftbench: can you trust your model's uncertainty? (Ovadia et al., 2019)

Names are imported on first use, so that scoring and comparing never wait for JAX.
"""

import importlib
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shiftbench.api.corruption import corrupt
    from shiftbench.api.experiments import evaluate, load_dataset, run
    from shiftbench.core.errors import InputError
    from shiftbench.scoring.calibrate import calibrate, load_calibrator
    from shiftbench.scoring.scorer import score
    from shiftbench.store.results import load_results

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

__version__ = "0.1.0"

IMPORTED_AT = time.time()

_MODULES = {
    "InputError": "core.errors",
    "calibrate": "scoring.calibrate",
    "corrupt": "api.corruption",
    "evaluate": "api.experiments",
    "load_calibrator": "scoring.calibrate",
    "load_dataset": "api.experiments",
    "load_results": "store.results",
    "run": "api.experiments",
    "score": "scoring.scorer",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'shiftbench' has no attribute '{name}'")
    return getattr(importlib.import_module(f"shiftbench.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
