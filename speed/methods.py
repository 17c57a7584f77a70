"""Each method on LeNet: initialise, train for an epoch, and predict a fifth as many images.

The peer is torch-uncertainty's model or loss with our numbers of members and samples, in the lean
loop of torch_loop.py. Its Bayesian layers draw weights plainly, where ours use Flipout.
"""

import functools

from case import Case, Work, and_tenfold
from networks import MNIST, Setting, method_and_recipes, predicting, random_data


def ours(name: str, setting: Setting) -> Work:
    from shiftbench.methods.training.driver import train

    method, recipes = method_and_recipes(f"method={name}", "train.epochs=1")
    data = random_data(setting, tested=setting.examples // 5)
    return lambda: predicting(method.predictor(train(recipes, data), data), data)()


def theirs(name: str, setting: Setting) -> Work:
    import torch
    import torch_loop
    import torch_methods

    images = torch.randn(setting.examples, 1, 28, 28, device=torch_loop.DEVICE)
    labels = torch.randint(10, (len(images),), device=torch_loop.DEVICE)
    fit = functools.partial(torch_loop.fit, images=images, labels=labels)

    def work() -> None:
        model = getattr(torch_methods, name)(fit, len(images))
        torch_loop.predict(model, images[: len(images) // 5]).mean(1).cpu()

    return work


def case(name: str, times: int) -> Case:
    setting = Setting("lenet", MNIST, 5_120, times=times)
    peers = {"torch-uncertainty": functools.partial(theirs, name, setting)}
    return Case(
        f"method {name}",
        f"{setting.examples:,} to train, {setting.examples // 5:,} to predict",
        functools.partial(ours, name, setting),
        peers if name in WITH_PEER else {},
    )


WITH_PEER = (
    *("deterministic", "ensemble", "mc_dropout", "ll_dropout", "svi", "ll_svi", "swag"),
    *("batch_ensemble", "evidential", "label_smoothing", "mixup", "laplace"),
)
ALONE = ("tta", "learned_confidence", "sngp", "mahalanobis", "knn")
"""`temperature` is `deterministic` and a calibrator."""

CASES = [
    each
    for name in (*WITH_PEER, *ALONE)
    for each in and_tenfold(functools.partial(case, name), 1, peers=False)
]
