"""The corruptions at five severities, from images in memory, beside the peers' own.

Every side has all cores and the same corruptions: those that both peers have, less frost, for
which torch-uncertainty needs a download. A peer runs a process on each core, on batches where it
can. It gets fewer images, to keep a round short; times are per 1,000 corrupted images.
"""

import functools
import json
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable

import numpy as np

OUR_IMAGES, PEER_IMAGES = {32: 2048, 224: 32}, {32: 128, 224: 4}
"""By side. The peers' are for each core."""

TORCH_CLASSES = {
    "gaussian_noise": "GaussianNoise",
    "shot_noise": "ShotNoise",
    "impulse_noise": "ImpulseNoise",
    "speckle_noise": "SpeckleNoise",
    "gaussian_blur": "GaussianBlur",
    "defocus_blur": "DefocusBlur",
    "glass_blur": "GlassBlur",
    "motion_blur": "MotionBlur",
    "zoom_blur": "ZoomBlur",
    "snow": "Snow",
    "fog": "Fog",
    "brightness": "Brightness",
    "saturate": "Saturation",
    "contrast": "Contrast",
    "elastic_transform": "Elastic",
    "pixelate": "Pixelate",
    "jpeg_compression": "JPEGCompression",
}
SHARED, ALL = tuple(TORCH_CLASSES), (*TORCH_CLASSES, "frost", "spatter")
SEVERITIES = range(1, 6)


def measure(peers: str, rounds: int) -> list:
    from harness import script, side_by_side

    theirs = {name: functools.partial(script, peers, "corruptions.py", name) for name in PEERS}
    own = functools.partial(script, sys.executable, "corruptions.py", "ours")
    return side_by_side(own, theirs, rounds=min(rounds, 3))


def draw(count: int, side: int) -> np.ndarray:
    """Colour images of patches with a little grain."""
    random = np.random.default_rng(0)
    patches = random.integers(240, size=(count, side // 8, side // 8, 3), dtype=np.uint8)
    grain = random.integers(16, size=(count, side, side, 3), dtype=np.uint8)
    return patches.repeat(8, axis=1).repeat(8, axis=2) + grain


def per_thousand(seconds: dict[str, float], count: int, side: int) -> dict[str, float]:
    """A figure for each suite of which all corruptions were timed on `count` images."""
    return {
        f"{len(suite)} corruptions, 1,000 images of {side} px": (
            1000 * np.mean([seconds[name] for name in suite]) / (count * len(SEVERITIES))
        )
        for suite in (SHARED, ALL)
        if set(suite) <= set(seconds)
    }


def timed(work: Callable[[int], object], severities: range = SEVERITIES) -> float:
    start = time.perf_counter()
    for severity in severities:
        work(severity)
    return time.perf_counter() - start


def ours(side: int) -> dict[str, float]:
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    from shiftbench import corrupt

    images = draw(OUR_IMAGES[side], side)
    work = {name: functools.partial(corrupt, images, name) for name in ALL}
    cold = sum(timed(work[name], range(3, 4)) for name in ALL)
    warm = sum(timed(work[name], range(3, 4)) for name in ALL)
    figures = per_thousand({name: timed(work[name]) for name in ALL}, len(images), side)
    return figures | {f"compiling 19 corruptions, {side} px": cold - warm}


def imagecorruptions(images: np.ndarray) -> dict[str, Callable]:
    from imagecorruptions import corrupt

    def work(name: str, severity: int) -> list:
        return [corrupt(image, severity, name) for image in images]

    return {name: functools.partial(work, name) for name in ALL}


def torch_uncertainty(images: np.ndarray) -> dict[str, Callable]:
    import torch
    from torch_uncertainty.transforms import corruption

    batch = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous() / 255

    def work(name: str, severity: int) -> object:
        transform = getattr(corruption, TORCH_CLASSES[name])(severity)
        return (
            transform(batch)
            if getattr(transform, "batchable", False)
            else [transform(x) for x in batch]
        )

    return {name: functools.partial(work, name) for name in SHARED}


PEERS = {"imagecorruptions-imaug": imagecorruptions, "torch-uncertainty": torch_uncertainty}


def on_one_core(peer: str, side: int, together: threading.Barrier) -> dict[str, float]:
    images = draw(PEER_IMAGES[side], side)
    for warm_up in PEERS[peer](images[:1]).values():
        warm_up(1)
    together.wait(timeout=300)
    return {name: timed(work) for name, work in PEERS[peer](images).items()}


def theirs(peer: str) -> dict[str, float]:
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1", "NUMBA_NUM_THREADS": "1"}
    cores, figures = os.cpu_count(), {}
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(cores) as pool:
        for side, count in PEER_IMAGES.items():
            each = pool.starmap(on_one_core, [(peer, side, manager.Barrier(cores))] * cores)
            seconds = {name: np.mean([x[name] for x in each]) for name in each[0]}
            figures |= per_thousand(seconds, cores * count, side)
    return figures


if __name__ == "__main__":
    print(json.dumps(ours(32) | ours(224) if sys.argv[1] == "ours" else theirs(sys.argv[1])))
