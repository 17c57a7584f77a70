"""Our methods in torch-uncertainty. Each trains with `fit` on `examples`, and returns its model."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset
from torch_loop import BATCH, plain_lenet
from torch_uncertainty import losses, methods, post_processing, transforms
from torch_uncertainty.layers.bayesian import BayesLinear
from torch_uncertainty.models.classification import batchensemble_lenet, bayesian_lenet

SAMPLES = 32


def fitted(fit: Callable, model: nn.Module, loss: Callable = functional.cross_entropy) -> nn.Module:
    fit(model, loss=lambda x, y: loss(model(x), y))
    return model


def variational(fit: Callable, model: nn.Module, examples: int) -> nn.Module:
    fit(model, loss=losses.ELBOLoss(model, nn.CrossEntropyLoss(), 1 / examples, num_samples=1))
    return model


def before_head(head: nn.Module) -> nn.Module:
    """Only `head` is sampled, so the body runs once."""
    body = plain_lenet()
    body.fc3 = nn.Identity()
    return nn.Sequential(body, head)


def deterministic(fit: Callable, examples: int) -> nn.Module:
    return fitted(fit, plain_lenet())


def ensemble(fit: Callable, examples: int) -> nn.Module:
    members = [deterministic(fit, examples) for _ in range(5)]
    return methods.deep_ensembles(members, reset_model_parameters=False)


def mc_dropout(fit: Callable, examples: int) -> nn.Module:
    """The convolutions stand before the first dropout, so they run once."""
    body, dense = plain_lenet(), []
    for name in ("fc1", "fc2", "fc3"):
        dense += [nn.Dropout(0.2), getattr(body, name), nn.ReLU()]
        setattr(body, name, nn.Identity())
    return fitted(fit, nn.Sequential(body, methods.mc_dropout(nn.Sequential(*dense[:-1]), SAMPLES)))


def ll_dropout(fit: Callable, examples: int) -> nn.Module:
    head = methods.mc_dropout(nn.Sequential(nn.Dropout(0.3), nn.Linear(84, 10)), SAMPLES)
    return fitted(fit, before_head(head))


def svi(fit: Callable, examples: int) -> nn.Module:
    return variational(fit, plain_lenet(bayesian_lenet, num_samples=SAMPLES), examples)


def ll_svi(fit: Callable, examples: int) -> nn.Module:
    head = methods.StochasticModel(BayesLinear(84, 10), SAMPLES)
    return variational(fit, before_head(head), examples)


def swag(fit: Callable, examples: int) -> nn.Module:
    """Up to 40 snapshots of the last 45% of the steps; networks are drawn only after the last."""
    steps = examples // BATCH
    start = int(0.55 * steps)
    model = methods.SWAG(plain_lenet(), start, max(1, (steps - start) // 40), 0.5, num_estimators=0)
    fit(model, after_step=model.update_wrapper, layout=torch.contiguous_format)
    model.samples = [model.sample(0.5).to(memory_format=torch.channels_last) for _ in range(30)]
    return model


def laplace(fit: Callable, examples: int) -> nn.Module:
    """Through laplace-torch. It gives the mean probabilities of its 100 heads."""
    network = deterministic(fit, examples).to(memory_format=torch.contiguous_format).eval()
    model = post_processing.LaplaceApprox(
        "classification", network, pred_type="nn", link_approx="mc"
    )
    data = TensorDataset(fit.keywords["images"], fit.keywords["labels"])
    model.fit(DataLoader(data, 512))
    return model


def batch_ensemble(fit: Callable, examples: int) -> nn.Module:
    model = plain_lenet(batchensemble_lenet, norm=nn.Identity, repeat_training_inputs=True)
    return fitted(fit, model, lambda logits, y: functional.cross_entropy(logits, y.repeat(4)))


def evidential(fit: Callable, examples: int) -> nn.Module:
    return fitted(fit, plain_lenet(), losses.DECLoss(reg_weight=0.1))


def label_smoothing(fit: Callable, examples: int) -> nn.Module:
    return fitted(fit, plain_lenet(), nn.CrossEntropyLoss(label_smoothing=0.1))


def mixup(fit: Callable, examples: int) -> nn.Module:
    model, mix = plain_lenet(), transforms.Mixup(0.2, num_classes=10, isobatch=True)

    def loss(images: Tensor, labels: Tensor) -> Tensor:
        images, targets = mix(images, labels)
        return functional.cross_entropy(model(images), targets)

    fit(model, loss=loss)
    return model
