"""The network and shifts for a data set that has no config of its own."""

from shiftbench.datasets.dataset import Dataset


def suitable_options(data: Dataset) -> dict[str, str]:
    """All shifts that apply to a table or text; for images, MNIST's protocol or CIFAR's."""
    task = data.task
    if task.kind != "image":
        is_text = task.kind == "text"
        applies = {
            "unseen_categories": task.categories and not is_text,
            "feature_noise": task.numbers,
            "dropped_words": is_text,
            "replaced_words": is_text,
            "natural": data.natural,
        }
        if data.resplits:
            return {"network": "small_mlp"}
        shifts = ",".join(name for name in applies if applies[name])
        return {"network": "lstm" if is_text else "mlp", "shift": f"[{shifts}]"}
    height, width, channels = task.shape
    if min(height, width) < 16:
        return {"network": "mlp", "shift": "rotation"}
    if channels == 1 and max(height, width) <= 32:
        return {"network": "lenet", "shift": "[rotation,translation]"}
    return {"network": "resnet20", "shift": "corruptions"}
