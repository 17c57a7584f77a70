"""The peers' metrics, of tensors under the names that `shiftbench.score` takes."""

import calibration
import relplot
import torch
from sklearn import metrics as scikit
from torch import Tensor
from torch_uncertainty import post_processing
from torch_uncertainty.metrics import classification as tu
from torchmetrics.functional import classification as tm


def _proper_scores_and_ece(labels: Tensor, logits: Tensor | None, probs: Tensor | None) -> Tensor:
    probs = logits.softmax(1) if probs is None else probs
    true, classes = probs.gather(1, labels[:, None])[:, 0], probs.shape[1]
    true.log().mean()
    (torch.linalg.vector_norm(probs, dim=1) ** 2 - 2 * true + 1).mean()
    tm.multiclass_calibration_error(probs, labels, classes, validate_args=False)
    return probs


def headline(labels: Tensor, logits: Tensor | None = None, probs: Tensor | None = None) -> Tensor:
    probs = _proper_scores_and_ece(labels, logits, probs)
    return tm.multiclass_accuracy(probs, labels, probs.shape[1], "micro", validate_args=False)


def headline_mixed(
    labels: Tensor, logits: Tensor | None = None, probs: Tensor | None = None
) -> float:
    """NumPy finds the top class faster; scikit-learn's NLL and Brier score are far slower."""
    probs = _proper_scores_and_ece(labels, logits, probs)
    return scikit.accuracy_score(labels.numpy(), probs.numpy().argmax(1))


def _computed(metric: torch.nn.Module, labels: Tensor, logits: Tensor) -> Tensor:
    metric.update(logits.softmax(1), labels)
    return metric.compute()


def _top_label(labels: Tensor, logits: Tensor) -> tuple:
    confidence, predicted = logits.softmax(1).max(1)
    return confidence.numpy(), (predicted == labels).long().numpy()


def equal_mass(labels: Tensor, logits: Tensor) -> Tensor:
    metric = tu.AdaptiveCalibrationError("multiclass", num_bins=15, num_classes=logits.shape[1])
    return _computed(metric, labels, logits)


def equal_mass_of_kumar(labels: Tensor, logits: Tensor) -> float:
    return calibration.get_ece_em(*_top_label(labels, logits))


def debiased(labels: Tensor, logits: Tensor) -> float:
    return calibration.lower_bound_scaling_ce(*_top_label(labels, logits), p=2, debias=True)


def classwise(labels: Tensor, logits: Tensor) -> Tensor:
    return _computed(tu.ClasswiseCalibrationError(logits.shape[1]), labels, logits)


def smooth(labels: Tensor, logits: Tensor) -> float:
    return relplot.smECE(*_top_label(labels, logits))


def smooth_in_torch(labels: Tensor, logits: Tensor) -> Tensor:
    return _computed(tu.SmoothCalibrationError("reflected"), labels, logits)


def aurc(labels: Tensor, logits: Tensor) -> Tensor:
    return _computed(tu.AURC(), labels, logits)


def _scores(logits: Tensor) -> list[Tensor]:
    """Those by which we rank one network's predictions: entropy, confidence and energy."""
    probs = logits.softmax(1)
    return [torch.special.entr(probs).sum(1), -probs.amax(1), -logits.logsumexp(1)]


def _ranked_in_torch(scores: list[Tensor], positive: Tensor) -> None:
    for score in scores:
        false, true, _ = tm.binary_roc(score, positive.long(), validate_args=False)
        torch.trapezoid(true, false), false[true >= 0.95][0]
        tm.binary_average_precision(score, positive.long(), validate_args=False)


def _ranked_in_scikit(scores: list[Tensor], positive: Tensor) -> None:
    for score in scores:
        false, true, _ = scikit.roc_curve(positive.numpy(), score.numpy())
        scikit.auc(false, true), false[true >= 0.95][0]
        scikit.average_precision_score(positive.numpy(), score.numpy())


def _errors(labels: Tensor, logits: Tensor) -> tuple:
    return _scores(logits), logits.argmax(1) != labels


def _ood(labels: Tensor, logits: Tensor, ood_logits: Tensor) -> tuple:
    scores = [torch.cat(x) for x in zip(_scores(logits), _scores(ood_logits), strict=True)]
    return scores, torch.arange(len(scores[0])) >= len(labels)


def errors(**tensors: Tensor) -> None:
    _ranked_in_torch(*_errors(**tensors))


def errors_in_scikit(**tensors: Tensor) -> None:
    _ranked_in_scikit(*_errors(**tensors))


def ood(**tensors: Tensor) -> None:
    _ranked_in_torch(*_ood(**tensors))


def ood_in_scikit(**tensors: Tensor) -> None:
    _ranked_in_scikit(*_ood(**tensors))


def conformal(labels: Tensor, logits: Tensor, val_labels: Tensor, val_logits: Tensor) -> None:
    for kind in (post_processing.ConformalClsTHR, post_processing.ConformalClsAPS):
        sets = kind(0.1, torch.nn.Identity(), enable_ts=False)
        sets.fit([(val_logits, val_labels)])
        chosen = sets.conformal(logits) > 0
        chosen.gather(1, labels[:, None]).float().mean(), chosen.sum(1).float().mean()
