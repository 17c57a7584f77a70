"""A 5-member ensemble through shiftbench's own loop and evaluator, beside torch_baseline.py.

Both sides use random bytes, batches of 128 and SGD with momentum, and leave compilation out. Times
are for 100,000 images through each of the five members. Our prediction also includes scaling the
pixels, pooling the members and copying the result to the host.
"""

import functools
import json
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
from harness import Line, script, side_by_side

MEMBERS, BATCH, IMAGES = 5, 128, 100_000
SHAPES = {"lenet": (28, 28, 1), "resnet20": (32, 32, 3)}
STEPS = {"lenet": 100, "resnet20": 2}


def measure(peers: str, rounds: int) -> list[Line]:
    lines = []
    for network in SHAPES:
        ours = functools.partial(script, sys.executable, "networks.py", network)
        modes = {
            f"PyTorch, {mode}": functools.partial(baseline, peers, network, mode)
            for mode in ("usual", "tuned", "compiled")
        }
        lines += side_by_side(ours, modes, rounds=rounds)
    return lines


def baseline(python: str, network: str, mode: str) -> dict[str, float]:
    rates = script(python, "torch_baseline.py", network, mode, str(STEPS[network]))
    return {
        f"{network} ensemble, training": MEMBERS * IMAGES / rates["train_images_per_s"],
        f"{network} ensemble, prediction": MEMBERS * IMAGES / rates["forward_images_per_s"],
    }


def first_and_steady(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds for the first call, and the median of three more, as the baseline takes them."""
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return seconds[0], statistics.median(seconds[1:])


def main(network: str) -> None:
    from shiftbench import config, evaluator
    from shiftbench.datasets.dataset import Dataset, Split, Task
    from shiftbench.datasets.testsets import TestSet
    from shiftbench.experiment import from_config
    from shiftbench.methods.training import train

    settings = ["method=ensemble", f"network={network}", "train.optimizer=sgd", "train.epochs=1"]
    settings += ["train.crop=0", "train.flip=false", "train.learning_rate=0.01"]
    experiment = from_config(config.compose(settings, multirun=False)[0])
    random = np.random.default_rng(0)
    images = random.integers(256, size=(STEPS[network] * BATCH, *SHAPES[network]), dtype=np.uint8)
    split = Split(images, random.integers(10, size=len(images)))
    data = Dataset(Task.of(split, classes=tuple("0123456789"), mirrorable=False), *[split] * 3)
    recipes = experiment.method.recipes(experiment.recipe)

    first, training = first_and_steady(lambda: train(recipes, data))
    predictor = experiment.method.predictor(train(recipes, data), data)
    batch_size = evaluator.batch_size(None, data)
    start = time.perf_counter()
    compiled = evaluator.compile_predictor(predictor, (batch_size, *data.task.shape))
    compilation = first - training + time.perf_counter() - start
    test_set = TestSet("clean", split)
    _, prediction = first_and_steady(lambda: evaluator.predict([compiled], test_set, batch_size))

    seconds = {
        f"{network} ensemble, training": training * IMAGES / len(images),
        f"{network} ensemble, prediction": prediction * IMAGES / len(images),
        f"{network} ensemble, compilation": compilation,
    }
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
