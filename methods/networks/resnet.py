"""Residual networks for small images: three stages, each at half the resolution of the last."""

import dataclasses
from collections.abc import Iterator
from typing import ClassVar

import jax
from flax import nnx

from shiftbench.core.errors import InputError, check_count
from shiftbench.datasets.dataset import Task
from shiftbench.methods.networks.layers import Apply, Chain, Layer, Layers, Mode
from shiftbench.methods.networks.network import image_shape


@dataclasses.dataclass(frozen=True)
class ResNet:
    """He et al. (2016), with projection shortcuts. `depth` is 6n + 2."""

    depth: int = 20
    width: int = 1
    outside_blocks: ClassVar[int] = 2

    def __post_init__(self) -> None:
        depths = range(6 + self.outside_blocks, 1_301, 6)
        check_count("network.depth", self.depth, min_value=depths[0], max_value=1_300)
        check_count("network.width", self.width, max_value=64)
        if self.depth not in depths:
            valid = ", ".join(map(str, depths[:4]))
            raise InputError(f"network.depth must be one of {valid}, ...; got {self.depth}.")

    def body(self, task: Task, layers: Layers, rngs: nnx.Rngs) -> Layer:
        def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> Layer:
            return Chain(
                layers.conv(inputs, outputs, size, rngs, stride=stride, bias=False),
                layers.norm(outputs),
            )

        def block(inputs: int, outputs: int, stride: int) -> Layer:
            branch = Chain(
                layers.noise(),
                conv_norm(inputs, outputs, 3, stride),
                Apply(jax.nn.relu),
                layers.noise(),
                conv_norm(outputs, outputs, 3),
            )
            shortcut = Chain() if inputs == outputs else conv_norm(inputs, outputs, 1, stride)
            return Chain(Sum(branch, shortcut), Apply(jax.nn.relu))

        _, _, channels = image_shape(task, "resnet20", min_side=4)
        return Chain(
            conv_norm(channels, 16, 3),
            Apply(jax.nn.relu),
            *(block(*shape) for shape in _blocks(self.depth, self.width)),
            Apply(_average_pool),
        )


@dataclasses.dataclass(frozen=True)
class WideResNet(ResNet):
    """Zagoruyko and Komodakis (2016): pre-activation blocks. `depth` is 6n + 4."""

    depth: int = 28
    width: int = 10
    outside_blocks = 4

    def body(self, task: Task, layers: Layers, rngs: nnx.Rngs) -> Layer:
        def activate(channels: int) -> Layer:
            return Chain(layers.norm(channels), Apply(jax.nn.relu))

        def block(inputs: int, outputs: int, stride: int) -> Layer:
            branch = Chain(
                layers.noise(),
                layers.conv(inputs, outputs, 3, rngs, stride=stride, bias=False),
                activate(outputs),
                layers.noise(),
                layers.conv(outputs, outputs, 3, rngs, bias=False),
            )
            if inputs == outputs:
                return Sum(Chain(activate(inputs), branch), Chain())
            projection = layers.conv(inputs, outputs, 1, rngs, stride=stride, bias=False)
            return Chain(activate(inputs), Sum(branch, projection))

        _, _, channels = image_shape(task, "wide_resnet", min_side=4)
        return Chain(
            layers.conv(channels, 16, 3, rngs, bias=False),
            *(block(*shape) for shape in _blocks(self.depth, self.width)),
            activate(64 * self.width),
            Apply(_average_pool),
        )


class Sum(nnx.Module):
    def __init__(self, branch: Layer, shortcut: Layer) -> None:
        self.branch, self.shortcut = branch, shortcut

    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        return self.branch(x, mode.branch(0)) + self.shortcut(x, mode.branch(1))


def _blocks(depth: int, width: int) -> Iterator[tuple[int, int, int]]:
    """Each block's input channels, output channels and stride."""
    inputs = 16
    for stage in range(3):
        for index in range(depth // 6):
            outputs = 16 * width * 2**stage
            yield inputs, outputs, 2 if stage and not index else 1
            inputs = outputs


def _average_pool(x: jax.Array) -> jax.Array:
    return x.mean(axis=(1, 2))
