"""Any of our networks in PyTorch, in torch_baseline.py's own loops."""

import itertools
import math

import torch
import torch_baseline
from case import Told, Work
from networks import Setting
from torch import Tensor, nn


def lenet(channels: int, side: int, _: int) -> list[nn.Module]:
    layers = list(torch_baseline.build("lenet")[1])
    layers[0] = nn.Conv2d(channels, 6, 5)
    layers[7] = nn.Linear(16 * (((side - 4) // 2 - 4) // 2) ** 2, 120)
    return layers


def resnet20(*_: int) -> list[nn.Module]:
    return list(torch_baseline.build("resnet20")[1])


def convnet(channels: int, side: int, _: int) -> list[nn.Module]:
    convolutions = [nn.Conv2d(channels, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU()]
    return [*convolutions, nn.MaxPool2d(2), *dense(64 * ((side - 4) // 2) ** 2, 128)]


def dense(*widths: int) -> list[nn.Module]:
    hidden = [(nn.Linear(a, b), nn.ReLU()) for a, b in itertools.pairwise(widths)]
    return [nn.Flatten(), *itertools.chain(*hidden), nn.Linear(widths[-1], 10)]


class WideBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU())
        self.branch = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
        )
        self.projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.activate(x)
        return self.branch(x) + self.projection(x)


def wide_resnet(channels: int, *_: int) -> list[nn.Module]:
    """Depth 10 and width 2, in which every block has a projection."""
    blocks = map(WideBlock, (16, 32, 64), (32, 64, 128), (1, 2, 2))
    end = [nn.BatchNorm2d(128), nn.ReLU(), nn.AdaptiveAvgPool2d(1), *dense(128)]
    return [nn.Conv2d(channels, 16, 3, 1, 1, bias=False), *blocks, *end]


class Reader(nn.Module):
    """The baseline gives bytes over 255, which are spread over the vocabulary by their position."""

    def __init__(self, words: int = 30_000) -> None:
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(words, 128), nn.LSTM(128, 32, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        x, spread = x.flatten(1), self.embedding.num_embeddings // 256
        ids = (255 * x).long() * spread + torch.arange(x.shape[1], device=x.device) % spread
        return self.lstm(self.embedding(ids))[0].amax(1)


LAYERS = {
    "lenet": lenet,
    "convnet": convnet,
    "mlp": lambda *shape: dense(math.prod(shape), 200, 200),
    "small_mlp": lambda *shape: dense(math.prod(shape), 50),
    "resnet20": resnet20,
    "wide_resnet": wide_resnet,
    "lstm": lambda *_: [Reader(), *dense(32)],
}


def baseline(setting: Setting, mode: str, *, training: bool) -> Work:
    """One of the two loops that the baseline would time, for one member of the ensemble."""
    height, width, channels = (1, *setting.shape, 1) if setting.kind != "image" else setting.shape
    shape = (channels, height, width)
    *body, head = LAYERS[setting.network](*shape)
    model = nn.Sequential(*body, nn.Linear(head.in_features, setting.classes))
    loops = []
    # This process serves one case, so nothing needs restoring.
    torch_baseline.BATCH = setting.batch
    torch_baseline.build = lambda name: (shape, model)
    torch_baseline.timed = lambda loop, gpu: loops.append(loop) or (1.0, 1.0)
    torch_baseline.main(setting.network, mode, setting.examples // setting.batch)
    model.train(training)

    def work() -> Told:
        loops[0 if training else 1]()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return Told(scale=setting.members)

    return work
