"""Ensembles in shiftbench's own loop and evaluator, beside the three modes of torch_baseline.py.

Both sides take random inputs and SGD with momentum, and are timed in a steady state: a turn is a
further epoch of one long training, or one pass over the inputs, which fill whole batches. The
baseline's members would run one after another, so one is timed for all. Our prediction includes
pooling the members and copying the result to the host, which the baseline's does not.
"""

import dataclasses
import functools
import queue
import threading

import numpy as np
from case import Case, Work, and_tenfold, has_gpu

WORDS = 30_000
GPU_EXAMPLES = 160_000
"""A whole number of the baseline's batches of 10,000."""


@dataclasses.dataclass(frozen=True)
class Setting:
    """`on_cpu` counts examples, in whole batches of 256."""

    network: str
    shape: tuple[int, ...]
    on_cpu: int
    members: int = 5
    classes: int = 10
    batch: int = 128
    kind: str = "image"
    overrides: tuple[str, ...] = ()
    times: int = 1
    accelerated: bool = dataclasses.field(default_factory=has_gpu)

    @property
    def examples(self) -> int:
        return self.times * (GPU_EXAMPLES if self.accelerated else self.on_cpu)

    def __str__(self) -> str:
        shape = "×".join(map(str, self.shape))
        return f"{self.examples:,} of {shape}, {self.members} members, {self.classes:,} classes"


def random_data(setting: Setting, *, tested: int | None = None) -> object:
    """A Dataset that validates and tests on its first `tested` examples."""
    from shiftbench.datasets.dataset import Dataset, Split, Task

    random, shape = np.random.default_rng(0), (setting.examples, *setting.shape)
    inputs = {
        "image": lambda: random.integers(256, size=shape, dtype=np.uint8),
        "table": lambda: random.standard_normal(shape, np.float32),
        "text": lambda: random.integers(1, WORDS, size=shape, dtype=np.int32),
    }[setting.kind]()
    labels = random.integers(setting.classes, size=len(inputs))
    channels = setting.shape[-1] * (setting.kind == "image")
    task = Task(
        setting.shape,
        tuple(map(str, range(setting.classes))),
        mean=(0.5,) * channels,
        std=(0.29,) * channels,
        mirrorable=False,
        kind=setting.kind,
        categories=(WORDS,) * (setting.kind == "text"),
    )
    test = Split(inputs[:tested], labels[:tested])
    return Dataset(task, Split(inputs, labels), test, test)


def method_and_recipes(*overrides: str) -> tuple:
    from shiftbench.runner.experiment import from_config
    from shiftbench.settings.compose import compose

    experiment = from_config(compose(list(overrides), multirun=False)[0])
    return experiment.method, experiment.method.recipes(experiment.recipe)


def ensemble(setting: Setting) -> tuple:
    return method_and_recipes(
        *("method=ensemble", f"method.members={setting.members}", f"network={setting.network}"),
        *("train.optimizer=sgd", "train.learning_rate=0.01", "train.weight_decay=0"),
        *("train.crop=0", "train.flip=false", "train.epochs=10000"),
        *(f"train.batch_size={setting.batch}", *setting.overrides),
    )


def predicting(predictor: object, data: object) -> Work:
    """The first call compiles."""
    from shiftbench.datasets.testsets import TestSet
    from shiftbench.methods.inference import evaluator

    size, test_set = evaluator.batch_size(None, data), TestSet("clean", data.test)
    ready = functools.cache(
        lambda: evaluator.compile_predictor(predictor, (size, *data.task.shape))
    )
    return lambda: evaluator.predict([ready()], test_set, size)


def training(setting: Setting) -> Work:
    """The loop runs in a thread, and waits after each epoch until the next is asked for."""
    from shiftbench.methods.training.loop import cohorts, resume, start

    (_, recipes), data = ensemble(setting), random_data(setting)
    asked, done = queue.SimpleQueue(), queue.SimpleQueue()

    def run() -> None:
        try:
            asked.get()
            begun = [start(cohort, data) for cohort in cohorts(recipes, data)]
            resume(begun, data, lambda _: (done.put(True), asked.get()))
        finally:
            done.put(False)

    def epoch() -> None:
        asked.put(True)
        assert done.get(), "The training has ended."

    threading.Thread(target=run, daemon=True).start()
    return epoch


def prediction(setting: Setting) -> Work:
    """Of untrained networks, as the baseline's are."""
    from flax import nnx

    from shiftbench.methods.networks.network import Network
    from shiftbench.methods.training.loop import Trained

    (method, recipes), data = ensemble(setting), random_data(setting)
    build = functools.partial(Network, recipes[0].architecture, data.task, recipes[0].layers)
    trained = [Trained(x, build(nnx.Rngs(x.member)), None, 0.0) for x in recipes]
    return predicting(method.predictor(trained, data), data)


def baseline(setting: Setting, mode: str, ours: object) -> Work:
    import torch_networks

    return torch_networks.baseline(setting, mode, training=ours is training)


def case(setting: Setting, ours: object, times: int = 1) -> Case:
    setting = dataclasses.replace(setting, times=times)
    sizes = "-".join(x.partition("=")[2] for x in setting.overrides)
    return Case(
        f"{setting.network} {sizes}".strip() + f", {ours.__name__}",
        str(setting),
        functools.partial(ours, setting),
        {
            f"PyTorch, {mode}": functools.partial(baseline, setting, mode, ours)
            for mode in ("usual", "tuned", "compiled")
        },
        budget=20 if setting.network == "resnet20" else 3,
        steady=True,
    )


MNIST, CIFAR = (28, 28, 1), (32, 32, 3)
LENET = Setting("lenet", MNIST, 5_120)
OTHERS = [
    dataclasses.replace(LENET, members=10, classes=1_000),
    Setting("lenet", (48, 48, 3), 1_024, members=3),
    Setting("convnet", MNIST, 512),
    Setting("mlp", MNIST, 10_240),
    Setting("small_mlp", (13,), 10_240, batch=32, kind="table"),
    Setting("resnet20", CIFAR, 512),
    Setting("wide_resnet", (16, 16, 3), 256, overrides=("network.depth=10", "network.width=2")),
    Setting("lstm", (250,), 512, batch=64, kind="text"),
]
CASES = [
    *and_tenfold(functools.partial(case, LENET, training), 1, peers=False),
    *and_tenfold(functools.partial(case, LENET, prediction), 1, peers=False),
    *(case(setting, ours) for setting in OTHERS for ours in (training, prediction)),
]
