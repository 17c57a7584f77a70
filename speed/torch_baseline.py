"""The PyTorch baseline for speed: train and evaluate a 5-member ensemble, batch 128, SGD momentum.

    python torch_baseline.py lenet|resnet20 usual|tuned|compiled [STEPS]

usual     what the PyTorch libraries do: DataLoader, eager float32, one member after another
tuned     data on the device; on a GPU also bfloat16, channels_last, fused SGD and a CUDA graph
compiled  tuned, plus torch.compile

Prints one JSON line: steady-state rates (median of 3), and the warm-up seconds apart. Members run
one after another, so one member's rate is the ensemble's rate in member-images per second.
Inputs are random bytes, without augmentation: this measures speed only.
"""

import json
import os
import statistics
import sys
import time

import torch
from torch import nn
from torch.nn import functional as F

BATCH = 128


class Block(nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        stride = 1 if inputs == width else 2
        self.body = nn.Sequential(
            conv_bn(inputs, width, 3, stride), nn.ReLU(), conv_bn(width, width, 3, 1)
        )
        self.skip = nn.Identity() if inputs == width else conv_bn(inputs, width, 1, stride)

    def forward(self, x):
        return F.relu(self.body(x) + self.skip(x))


def conv_bn(inputs, width, kernel, stride):
    return nn.Sequential(
        nn.Conv2d(inputs, width, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(width)
    )


def build(name):
    if name == "lenet":
        return (1, 28, 28), nn.Sequential(
            nn.Conv2d(1, 6, 5),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(6, 16, 5),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(256, 120),
            nn.ReLU(),
            nn.Linear(120, 84),
            nn.ReLU(),
            nn.Linear(84, 10),
        )
    widths = [16] * 4 + [32] * 3 + [64] * 3
    return (3, 32, 32), nn.Sequential(
        conv_bn(3, 16, 3, 1),
        nn.ReLU(),
        *map(Block, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )


def timed(work, gpu):
    """Seconds for the first call, and the median of three more."""
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        if gpu:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return seconds[0], statistics.median(seconds[1:])


def main(name, mode, steps=200):
    steps = int(steps)
    gpu = torch.cuda.is_available()
    device, fast = ("cuda" if gpu else "cpu"), mode != "usual"
    layout = torch.channels_last if fast else torch.contiguous_format
    torch.backends.cudnn.benchmark = True
    shape, model = build(name)
    model = model.to(device, memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, fused=fast)
    images = torch.randint(256, (steps * BATCH, *shape), dtype=torch.uint8)
    labels = torch.randint(10, (len(images),))

    def forward(x):
        with torch.autocast(device, torch.bfloat16, enabled=fast and gpu, cache_enabled=False):
            return model((x / 255).contiguous(memory_format=layout))

    if mode == "compiled":
        forward = torch.compile(forward, dynamic=False)

    def step(x, y):
        optimizer.zero_grad()
        F.cross_entropy(forward(x), y).backward()
        optimizer.step()

    start = time.perf_counter()
    if fast:
        images, labels = images.to(device), labels.to(device)
        index = torch.arange(BATCH, device=device)

        def run():
            step(images[index], labels[index])

        if gpu:
            with torch.cuda.stream(torch.cuda.Stream()):
                for _ in range(3):
                    run()
            torch.cuda.synchronize()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                run()
            run = graph.replay

        def train():
            for batch in torch.randperm(len(images), device=device).view(steps, BATCH):
                index.copy_(batch)
                run()
    else:
        workers = min(8, os.cpu_count() - 1) if gpu else 0
        loader = torch.utils.data.DataLoader(
            torch.utils.data.TensorDataset(images, labels),
            BATCH,
            shuffle=True,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=gpu,
        )

        def train():
            for x, y in loader:
                step(x.to(device, non_blocking=True), y.to(device, non_blocking=True))

    setup = time.perf_counter() - start
    first, train_seconds = timed(train, gpu)

    model.eval()
    size = min(len(images), 10_000 if fast and gpu else 256)
    batches = images[: len(images) // size * size].split(size)

    @torch.no_grad()
    def predict():
        for x in batches:
            forward(x.to(device))

    _, predict_seconds = timed(predict, gpu)
    print(
        json.dumps(
            {
                "network": name,
                "mode": mode,
                "device": torch.cuda.get_device_name() if gpu else "cpu",
                "warm_up_s": round(setup + first - train_seconds, 1),
                "train_images_per_s": round(len(images) / train_seconds),
                "forward_images_per_s": round(len(batches) * size / predict_seconds),
            }
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
