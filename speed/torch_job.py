"""`shiftbench run method=ensemble` in torch-uncertainty: python torch_job.py usual|tuned

Five LeNets learn mnist_small for 20 epochs, with our optimiser and schedule, and are measured on
the clean digits, 12 rotations, 13 translations and Fashion-MNIST. Rotation is bilinear, which is
cheaper than our cubic splines. The last line printed is the rows, as JSON.

usual   the library's routine and trainer, on data loaders that transform each image
tuned   its models and only the metrics that we report, in a plain loop over tensors on the device;
        not torch.compile, which on a cold cache takes longer than it saves
"""

import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch_loop
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torch_uncertainty.methods import deep_ensembles
from torch_uncertainty.metrics import classification as metrics
from torch_uncertainty.models.classification import lenet
from torchmetrics.functional.classification import binary_auroc, multiclass_accuracy
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2.functional import rotate

SAMPLE = Path(__file__).parents[1] / "datasets/sample"
MEMBERS, EPOCHS, MEAN, STD = 5, 20, 0.1307, 0.3081

Shift = Callable[[Tensor], Tensor]
SHIFTS: list[Shift] = [
    *(
        functools.partial(rotate, angle=degrees, interpolation=InterpolationMode.BILINEAR)
        for degrees in range(15, 181, 15)
    ),
    *(functools.partial(torch.roll, shifts=pixels, dims=-1) for pixels in range(2, 27, 2)),
]


def load(name: str, part: str) -> tuple[Tensor, Tensor]:
    with np.load(SAMPLE / f"{name}.npz") as arrays:
        images = torch.from_numpy(arrays[f"x_{part}"]).permute(0, 3, 1, 2)
        return images, torch.from_numpy(arrays.get(f"y_{part}", np.zeros(len(images)))).long()


def prepared(images: Tensor, shift: Shift | None = None) -> Tensor:
    return ((shift(images / 255) if shift else images / 255) - MEAN) / STD


class Digits(Dataset):
    def __init__(self, images: Tensor, labels: Tensor, shift: Shift | None = None) -> None:
        self.images, self.labels, self.shift = images, labels, shift

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return prepared(self.images[index], self.shift), self.labels[index]


def usual(train: tuple, test: tuple, ood: tuple) -> list[dict]:
    from torch_uncertainty import TUTrainer
    from torch_uncertainty.routines import ClassificationRoutine
    from torch_uncertainty.transforms import RepeatTarget

    def loader(*data: object, **options: bool) -> DataLoader:
        workers = 4 * torch.cuda.is_available()
        options |= {"persistent_workers": workers > 0, "pin_memory": workers > 0}
        return DataLoader(Digits(*data), torch_loop.BATCH, num_workers=workers, **options)

    model = deep_ensembles(lenet(1, 10), num_estimators=MEMBERS)
    batches = loader(*train, shuffle=True, drop_last=True)
    optimizer, schedule = torch_loop.optimiser(model, EPOCHS * len(batches), fused=False)
    routine = ClassificationRoutine(
        model,
        num_classes=10,
        loss=nn.CrossEntropyLoss(),
        is_ensemble=True,
        format_batch_fn=RepeatTarget(MEMBERS),
        optim_recipe=([optimizer], [{"scheduler": schedule, "interval": "step"}]),
        eval_ood=True,
        ood_criterion="entropy",
    )
    quiet = {"logger": False, "enable_progress_bar": False}
    trainer = TUTrainer(devices=1, max_epochs=EPOCHS, limit_val_batches=0, **quiet)
    trainer.fit(routine, batches)
    results = trainer.test(routine, [loader(*test), loader(*ood)], verbose=False)[:1]
    routine.eval_ood = False
    for shift in SHIFTS:
        results += trainer.test(routine, loader(*test, shift), verbose=False)
    return [x | {"accuracy": x["test/cls/Acc"], "nll": x["test/cls/NLL"]} for x in results]


def tuned(*sets: tuple) -> list[dict]:
    train, (images, labels), (ood, _) = ([x.to(torch_loop.DEVICE) for x in pair] for pair in sets)
    members = [torch_loop.plain_lenet() for _ in range(MEMBERS)]
    for member in members:
        torch_loop.fit(member, prepared(train[0]), train[1], epochs=EPOCHS)
    model = deep_ensembles(members, reset_model_parameters=False)
    calibration = functools.partial(metrics.CalibrationError, "multiclass", num_bins=15)
    of_mean = {
        "accuracy": functools.partial(multiclass_accuracy, num_classes=10, average="micro"),
        "nll": metrics.CategoricalNLL(),
        "brier": metrics.BrierScore(10),
        "ece": calibration(num_classes=10),
        "mce": calibration(num_classes=10, norm="max"),
    }
    of_members = {"entropy": metrics.Entropy(), "information": metrics.MutualInformation()}

    def predict(images: Tensor, shift: Shift | None = None) -> Tensor:
        return torch_loop.predict(model, prepared(images, shift)).cpu()

    def row(probs: Tensor) -> dict[str, float]:
        values = {name: f(probs.mean(1), labels.cpu()) for name, f in of_mean.items()}
        values |= {name: f(probs) for name, f in of_members.items()}
        return {name: float(value) for name, value in values.items()}

    clean = predict(images)
    entropy = torch.special.entr(torch.cat([clean, predict(ood)]).mean(1)).sum(1)
    auroc = binary_auroc(entropy, (torch.arange(len(entropy)) >= len(clean)).long())
    shifted = [row(predict(images, shift)) for shift in SHIFTS]
    return [row(clean), *shifted, {"ood_auroc": float(auroc)}]


if __name__ == "__main__":
    torch.manual_seed(0)
    data = load("mnist_small", "train"), load("mnist_small", "test")
    way = {"usual": usual, "tuned": tuned}[sys.argv[1]]
    print(json.dumps(way(*data, load("fashion_mnist_small", "test"))))
