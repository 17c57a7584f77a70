"""Test-time augmentation (Ashukha et al., 2020): average the predictions for several views."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import struct

from shiftbench.core import devices
from shiftbench.core.errors import check_count
from shiftbench.datasets.dataset import Dataset, Task
from shiftbench.methods import Method, Predictor, Samples, Trained
from shiftbench.methods.deterministic import Deterministic
from shiftbench.methods.method import Wrapper, merge_samples


@dataclasses.dataclass(frozen=True)
class TTA(Wrapper):
    """Averages `base` over the image and its eight translations by `pixels`, edges repeated.

    Where the data set says that a flip keeps the label, the nine mirror images are added.
    """

    pixels: int = 1
    base: Method = dataclasses.field(default_factory=Deterministic)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("method.pixels", self.pixels, max_value=32)

    def check(self, task: Task) -> None:
        task.require("method=tta", "image")
        super().check(task)

    def predictor(self, trained: Sequence[Trained], data: Dataset) -> Predictor:
        return OverViews(self.base.predictor(trained, data), self.pixels, data.task.mirrorable)


class OverViews(struct.PyTreeNode):
    predictor: Predictor
    pixels: int = struct.field(pytree_node=False)
    mirror: bool = struct.field(pytree_node=False)

    def __call__(self, inputs: jax.Array) -> Samples:
        seen = views(inputs, pixels=self.pixels, mirror=self.mirror)
        return merge_samples(devices.map_members(self.predictor, seen))


def views(images: jax.Array, *, pixels: int, mirror: bool) -> jax.Array:
    """[N, H, W, C] -> [9 or 18, N, H, W, C]."""
    _, height, width, _ = images.shape
    padded = jnp.pad(images, ((0, 0), (pixels, pixels), (pixels, pixels), (0, 0)), mode="edge")
    offsets = (0, pixels, 2 * pixels)
    moved = jnp.stack([padded[:, i : i + height, j : j + width] for i in offsets for j in offsets])
    return jnp.concatenate([moved, moved[:, :, :, ::-1]]) if mirror else moved
