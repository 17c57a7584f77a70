"""Notices MNIST, Fashion-MNIST or KMNIST that was prepared from another one's files.

Their files have the same names. TFDS, unless each is given a folder to extract into, takes an
earlier extraction of that name for a file that was put in by hand.
"""

import hashlib
from pathlib import Path

import numpy as np

from shiftbench.core.errors import InputError
from shiftbench.datasets.splitting import Examples

ALIKE = ("mnist", "fashion_mnist", "kmnist")

PUBLISHED = {
    60_000: {
        "mnist": ("3556c22c110e", "1feba77c5480"),
        "fashion_mnist": ("e563f115477c", "657fbd221bfc"),
    },
    10_000: {
        "mnist": ("7e86dec9df45", "ddeff807876a"),
        "fashion_mnist": ("9d1fa456e2cc", "3d0e6c6ea990"),
    },
}
"""By a split's length, how the fingerprint of its images and the hash of its labels begin."""


def check(name: str, split: Examples, folder: Path) -> None:
    """MNIST and Fashion-MNIST must be as published, and KMNIST must be neither of them."""
    published = PUBLISHED.get(len(split.labels))
    if name not in ALIKE or not published:
        return
    labels = hashlib.sha256(split.labels.astype(np.uint8).tobytes()).hexdigest()
    found = {"labels": labels[:12]}
    if split.inputs.inputs.shape[1:] == (28, 28, 1):
        found["images"] = split.inputs.fingerprint[:12]
    for kind, digest in found.items():
        owner = next((x for x in published if digest in published[x]), "kmnist")
        if owner != name:
            whose = owner if owner in published else "another data set"
            raise InputError(
                f"{folder} holds the {kind} of {whose}, not of {name}: TFDS mixed up files of the "
                "same name. Delete that folder and run again. Earlier results with it are wrong."
            )
