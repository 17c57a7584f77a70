"""LeNet-5 (LeCun et al., 1998) in its usual modern form, with ReLU and max-pooling."""

import dataclasses

import jax
from flax import nnx

from shiftbench.datasets.dataset import Task
from shiftbench.methods.networks.layers import Apply, Chain, Layer, Layers, flatten
from shiftbench.methods.networks.network import image_shape


@dataclasses.dataclass(frozen=True)
class LeNet:
    """Two 5×5 convolutions of 6 and 16 channels, then dense layers of 120 and 84."""

    def body(self, task: Task, layers: Layers, rngs: nnx.Rngs) -> Layer:
        height, width, channels = image_shape(task, "lenet", min_side=16)
        rows, columns = (((side - 4) // 2 - 4) // 2 for side in (height, width))
        return Chain(
            layers.conv_relu_pool(channels, 6, 5, rngs),
            layers.conv_relu_pool(6, 16, 5, rngs),
            Apply(flatten),
            layers.noise(),
            layers.dense(rows * columns * 16, 120, rngs),
            Apply(jax.nn.relu),
            layers.noise(),
            layers.dense(120, 84, rngs),
            Apply(jax.nn.relu),
        )
