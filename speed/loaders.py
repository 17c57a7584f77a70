"""A folder of images into arrays, beside torchvision. Run as a script, it is the peer."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

FIRST, AGAIN = "load 10,000 PNG files", "load 10,000 PNG files again"


def measure(peers: str, rounds: int) -> list:
    from harness import script, side_by_side
    from PIL import Image

    from shiftbench.datasets.embedded import MnistSmall

    digits = MnistSmall().load().train
    with tempfile.TemporaryDirectory() as root:
        for index, (image, label) in enumerate(zip(digits.inputs, digits.labels, strict=True)):
            Path(root, str(label)).mkdir(exist_ok=True)
            Image.fromarray(image[..., 0]).save(Path(root, str(label), f"{index}.png"))
        peer = {"torchvision": lambda: script(peers, "loaders.py", root)}
        return side_by_side(lambda: ours(root), peer, rounds=rounds)


def ours(root: str) -> dict[str, float]:
    from shiftbench.datasets.own import OwnData

    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, SHIFTBENCH_DATA_CACHE=cache),
    ):
        return twice(OwnData(root).load)


def torchvision(root: str) -> dict[str, float]:
    import torch
    from torchvision import datasets, transforms

    def load() -> torch.Tensor:
        folder = datasets.ImageFolder(root, transforms.PILToTensor())
        return torch.stack([image for image, _ in folder])

    return twice(load)


def twice(load) -> dict[str, float]:
    seconds = {}
    for work in (FIRST, AGAIN):
        start = time.perf_counter()
        load()
        seconds[work] = time.perf_counter() - start
    return seconds


if __name__ == "__main__":
    print(json.dumps(torchvision(sys.argv[1])))
