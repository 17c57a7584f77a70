"""The network and shifts for a data set that has no config of its own."""

from shiftbench.datasets.dataset import Task


def suitable_options(task: Task) -> dict[str, str]:
    """An option for each group: MNIST's protocol for images like MNIST's, else CIFAR's."""
    height, width, channels = task.shape
    if min(height, width) < 16:
        return {"network": "mlp", "shift": "rotation"}
    if channels == 1 and max(height, width) <= 32:
        return {"network": "lenet", "shift": "[rotation,translation]"}
    return {"network": "resnet20", "shift": "corruptions"}
