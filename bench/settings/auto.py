"""Choose the network and shifts for a data set that has no config of its own."""

import dataclasses
import functools
from collections.abc import Sequence

from shiftbench.datasets.dataset import Dataset
from shiftbench.settings.compose import Config, compose_job, keys_of
from shiftbench.settings.instantiate import build
from shiftbench.settings.loader import loader
from shiftbench.settings.options import GROUPS, options_of


def settle(configs: Sequence[Config]) -> list[tuple[Config, Dataset | None]]:
    """Load the data of each config with `suit_data`, and compose it again with what suits that."""
    if not any(config.values["suit_data"] for config in configs):
        return [(config, None) for config in configs]
    options = {group: options_of(group, configs[0].config_dirs) for group in GROUPS}
    load_data = functools.cache(lambda source: source.load())

    def settled(config: Config) -> tuple[Config, Dataset | None]:
        if not config.values["suit_data"]:
            return config, None
        source, given = build(config.values["dataset"], "dataset"), keys_of(config.arguments)
        suitable = suitable_options(load_data(source))
        chosen = [f"{group}={suitable[group]}" for group in suitable if group not in given]
        values, chose, changed = compose_job([*chosen, *config.arguments], options, load)
        chose["dataset"] = getattr(source, "label", chose["dataset"])
        config = dataclasses.replace(config, values=values, chose=chose, changed=changed)
        return config, load_data(source)

    with loader(configs[0].config_dirs) as load:
        return list(map(settled, configs))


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
