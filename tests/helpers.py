"""What several test modules build."""

from shiftbench.methods.training.recipe import TrainSettings


def train_settings(epochs, **changes):
    """Adam with no regulariser, so that a test turns on only what it is about."""
    plain = {"batch_size": 128, "optimizer": "adam", "learning_rate": 1e-3, "precision": "auto"}
    off = ("weight_decay", "final_rate", "crop", "label_smoothing", "mixup", "adversarial")
    return TrainSettings(epochs, **plain | dict.fromkeys(off, 0) | {"flip": False} | changes)
