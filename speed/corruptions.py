"""Shifts at five severities, from images in memory, beside the peers' own.

Every side has all cores. A peer runs a process on each, on batches where it can, or one process on
a GPU. It gets fewer images, to keep a round short, and its time is scaled to ours. Its memory is
for those fewer images. torch-uncertainty has no spatter, and needs a download for frost.
"""

import functools
import multiprocessing
import os
from collections.abc import Callable

import numpy as np
from case import Case, Told, Work, and_tenfold, has_gpu
from server import peak_bytes

PEER_IMAGES = {32: 128, 224: 2}
"""By side, for each core."""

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


def draw(count: int, side: int) -> np.ndarray:
    """Colour images of patches with a little grain."""
    random = np.random.default_rng(0)
    patches = random.integers(240, size=(count, side // 8, side // 8, 3), dtype=np.uint8)
    grain = random.integers(16, size=(count, side, side, 3), dtype=np.uint8)
    return patches.repeat(8, axis=1).repeat(8, axis=2) + grain


def ours(names: tuple[str, ...], count: int, side: int) -> Work:
    from shiftbench import corrupt

    images = draw(count, side)

    def work() -> None:
        for name in names:
            for severity in SEVERITIES:
                corrupt(images, name, severity)

    return work


def imagecorruptions(name: str, severity: int, images: np.ndarray) -> Work:
    from imagecorruptions import corrupt

    return lambda: [corrupt(image, severity, name) for image in images]


def torch_uncertainty(name: str, severity: int, images: np.ndarray) -> Work:
    import torch
    from torch_uncertainty.transforms import corruption

    torch.set_num_threads(1)
    transform = getattr(corruption, TORCH_CLASSES[name])(severity)
    batch = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous() / 255
    if not getattr(transform, "batchable", False):
        return lambda: [transform(x) for x in batch]
    device = "cuda" if has_gpu() else "cpu"
    return lambda: transform.to(device)(batch.to(device)).cpu()


def scipy(name: str, severity: int, images: np.ndarray) -> Work:
    from scipy import ndimage

    return lambda: ndimage.rotate(images, 15 * severity, axes=(1, 2), reshape=False)


def numpy(name: str, severity: int, images: np.ndarray) -> Work:
    return lambda: np.roll(images, 2 * severity, axis=2)


@functools.cache
def prepared(peer: Callable, names: tuple[str, ...], count: int, side: int) -> tuple[int, list]:
    """In a process of the pool: its memory before, and the calls."""
    import cv2
    import threadpoolctl

    cv2.setNumThreads(1)
    threadpoolctl.threadpool_limits(1)
    idle, images = peak_bytes(), draw(count, side)
    return idle, [peer(name, severity, images) for name in names for severity in SEVERITIES]


def on_one_core(*share: object) -> int:
    idle, calls = prepared(*share)
    for call in calls:
        call()
    return peak_bytes() - idle


def theirs(peer: Callable, names: tuple[str, ...], count: int, side: int) -> Work:
    processes, each = os.cpu_count(), PEER_IMAGES[side]
    if peer is numpy:
        each = count // processes
    if peer is torch_uncertainty and has_gpu():
        processes, each = 1, min(count, 64 * each)
    # A pool for each process, so that every one of them is warmed up and gets one share.
    pools = [multiprocessing.get_context("fork").Pool(1) for _ in range(processes)]

    def work(each: int = each) -> Told:
        shares = [pool.apply_async(on_one_core, (peer, names, each, side)) for pool in pools]
        return Told(count / (processes * each), sum(share.get() for share in shares))

    work(1)
    return work


PEERS = {
    "torch-uncertainty": (torch_uncertainty, SHARED),
    "imagecorruptions-imaug": (imagecorruptions, ALL),
    "SciPy": (scipy, ("rotation",)),
    "NumPy": (numpy, ("translation",)),
}


def case(names: tuple[str, ...], count: int, side: int = 32) -> Case:
    return Case(
        f"shift {names[0]}" if len(names) == 1 else f"{len(names)} corruptions",
        f"{count:,} of {side}×{side}×3, 5 severities",
        functools.partial(ours, names, count, side),
        {
            name: functools.partial(theirs, peer, names, count, side)
            for name, (peer, served) in PEERS.items()
            if set(names) <= set(served)
        },
        budget=0.8 if len(names) == 1 else 5,
    )


CASES = [
    case(ALL, 10_000 if has_gpu() else 2_000),
    case(SHARED, 32, side=224),
    *(
        each
        for name in (*ALL, "rotation", "translation")
        for each in and_tenfold(functools.partial(case, (name,)), 2_000, peers=False)
    ),
]
