"""What predicts: a file for each method, with the networks, training loop and calibrators.

All that a new method needs is exported here, on first use, so that calibrators load without JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shiftbench.methods.method import Method as Method
    from shiftbench.methods.method import Predictor as Predictor
    from shiftbench.methods.networks.layers import Layers as Layers
    from shiftbench.methods.networks.layers import Mode as Mode
    from shiftbench.methods.networks.network import Network as Network
    from shiftbench.methods.objective import Collector as Collector
    from shiftbench.methods.objective import Objective as Objective
    from shiftbench.methods.predictions.categorical import Samples as Samples
    from shiftbench.methods.training.loop import Trained as Trained
    from shiftbench.methods.training.recipe import Recipe as Recipe

_MODULES = {
    "Collector": "objective",
    "Layers": "networks.layers",
    "Method": "method",
    "Mode": "networks.layers",
    "Network": "networks.network",
    "Objective": "objective",
    "Predictor": "method",
    "Recipe": "training.recipe",
    "Samples": "predictions.categorical",
    "Trained": "training.loop",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
