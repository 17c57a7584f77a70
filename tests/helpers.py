"""What several test modules build."""

import contextlib

import jax
import pytest

from shiftbench.core import devices
from shiftbench.methods.training.recipe import TrainSettings


@contextlib.contextmanager
def as_accelerator():
    """Meanwhile shiftbench decides as on an accelerator, though what it runs stays on the CPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "on_cpu", lambda: False)
        # JAX does not know that traces depend on `on_cpu`, so none may cross this boundary.
        jax.clear_caches()
        yield
    jax.clear_caches()


def train_settings(epochs, **changes):
    """Adam with no regulariser, so that a test turns on only what it is about."""
    plain = {"batch_size": 128, "optimizer": "adam", "learning_rate": 1e-3, "precision": "auto"}
    off = ("weight_decay", "final_rate", "crop", "label_smoothing", "mixup", "adversarial")
    return TrainSettings(epochs, **plain | dict.fromkeys(off, 0) | {"flip": False} | changes)
