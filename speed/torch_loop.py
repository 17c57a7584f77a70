"""A lean loop for torch-uncertainty's models, with LeNet's optimiser and schedule in shiftbench."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_uncertainty.models.classification import lenet

BATCH = 128
GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"


def plain_lenet(make: Callable[..., nn.Module] = lenet, **options: object) -> nn.Module:
    """Without the layers that ours lacks: a pooling that changes nothing, and spatial dropout."""
    model = make(1, 10, **options)
    core = getattr(model, "core_model", model)
    core.pooling = core.conv_dropout = nn.Identity()
    return model


def optimiser(model: nn.Module, steps: int, *, fused: bool) -> tuple:
    kernels = [x for x in model.parameters() if x.ndim > 1]
    others = [x for x in model.parameters() if x.ndim <= 1]
    groups = [{"params": kernels, "weight_decay": 0.1}, {"params": others, "weight_decay": 0.0}]
    optimizer, warm = torch.optim.AdamW(groups, 0.003, fused=fused), steps // 20

    def factor(step: int) -> float:
        falling = (1 + math.cos(math.pi * (step - warm) / (steps - warm))) / 2
        return step / warm if step < warm else falling

    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, factor)


def fit(
    model: nn.Module,
    images: Tensor,
    labels: Tensor,
    *,
    epochs: int = 1,
    loss: Callable[[Tensor, Tensor], Tensor] | None = None,
    after_step: Callable[[int], None] = lambda step: None,
    layout: torch.memory_format = torch.channels_last,
) -> None:
    """`loss` takes a batch's images and labels."""
    model.to(DEVICE, memory_format=layout).train()
    loss = loss or (lambda x, y: functional.cross_entropy(model(x), y))
    steps = len(images) // BATCH
    optimizer, schedule = optimiser(model, epochs * steps, fused=True)
    for _ in range(epochs):
        order = torch.randperm(len(images), device=DEVICE)[: steps * BATCH]
        for step, batch in enumerate(order.view(steps, BATCH)):
            optimizer.zero_grad()
            with torch.autocast(DEVICE, torch.bfloat16, enabled=GPU):
                value = loss(images[batch], labels[batch])
            value.backward()
            optimizer.step()
            schedule.step()
            after_step(step)


@torch.no_grad()
def predict(model: nn.Module, images: Tensor) -> Tensor:
    """Probabilities [N, S, K] of a model that stacks its S samples along the batch."""
    model.eval()
    batches = images.split(2_000 if GPU else 256)
    return torch.cat([model(x).view(-1, len(x), 10).softmax(2) for x in batches], 1).transpose(0, 1)
