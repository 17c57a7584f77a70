"""The convolutional network that Ovadia et al. (2019) use on MNIST, and call LeNet."""

import dataclasses

import jax
from flax import nnx

from shiftbench.datasets.dataset import Task
from shiftbench.methods.networks.layers import Apply, Chain, Layer, Layers, as_rows
from shiftbench.methods.networks.network import image_shape


@dataclasses.dataclass(frozen=True)
class ConvNet:
    """Unpadded 3×3 convolutions of 32 and 64 channels, max-pooling, and a dense layer of 128."""

    def body(self, task: Task, layers: Layers, rngs: nnx.Rngs) -> Layer:
        height, width, channels = image_shape(task, "convnet", min_side=6)
        return Chain(
            layers.conv(channels, 32, 3, rngs, padded=False),
            Apply(jax.nn.relu),
            layers.conv_relu_pool(32, 64, 3, rngs),
            Apply(as_rows),
            layers.noise(),
            layers.dense((height - 4) // 2 * ((width - 4) // 2) * 64, 128, rngs),
            Apply(jax.nn.relu),
        )
