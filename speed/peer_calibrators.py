"""The peers' fits, of arrays under the names that `shiftbench.calibrate` takes."""

import calibration
import numpy as np
import torch
from netcal import binning, regression
from sklearn import calibration as scikit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from torch_uncertainty import post_processing as tu


def _softmax(logits: np.ndarray) -> np.ndarray:
    return torch.from_numpy(logits).softmax(1).numpy()


def _fit(scaler: tu.PostProcessing, labels: np.ndarray, logits: np.ndarray) -> None:
    scaler.set_model(torch.nn.Sequential())
    scaler.fit([(torch.from_numpy(logits), torch.from_numpy(labels))], progress=False)


def temperature(labels: np.ndarray, logits: np.ndarray) -> None:
    """What CalibratedClassifierCV(method="temperature") calls."""
    scikit._TemperatureScaling().fit(logits, labels)


def temperature_by_lbfgs(labels: np.ndarray, logits: np.ndarray) -> None:
    y, z, log_t = (
        torch.from_numpy(labels),
        torch.from_numpy(logits),
        torch.zeros(1).requires_grad_(),
    )
    optimizer = torch.optim.LBFGS([log_t], line_search_fn="strong_wolfe", tolerance_change=1e-6)

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        value = torch.nn.functional.cross_entropy(z / log_t.exp(), y)
        value.backward()
        return value

    optimizer.step(loss)


def multiclass_isotonic(labels: np.ndarray, logits: np.ndarray) -> None:
    hits = labels[:, None] == np.arange(logits.shape[1])
    IsotonicRegression().fit(_softmax(logits).ravel(), hits.ravel())


def vector(labels: np.ndarray, logits: np.ndarray) -> None:
    _fit(tu.VectorScaler(logits.shape[1]), labels, logits)


def matrix(labels: np.ndarray, logits: np.ndarray) -> None:
    _fit(tu.MatrixScaler(logits.shape[1]), labels, logits)


def logistic_regression(labels: np.ndarray, logits: np.ndarray) -> None:
    LogisticRegression(C=100, max_iter=1_000).fit(logits, labels)


def platt(labels: np.ndarray, logits: np.ndarray) -> None:
    """What CalibratedClassifierCV(method="sigmoid") calls."""
    odds = torch.from_numpy(_softmax(logits)).logit(1e-7).numpy()
    for index, column in enumerate(odds.T):
        scikit._sigmoid_calibration(column, labels == index)


def histogram(labels: np.ndarray, logits: np.ndarray) -> None:
    _fit(tu.HistogramBinningScaler(), labels, logits)


def histogram_in_netcal(labels: np.ndarray, logits: np.ndarray) -> None:
    binning.HistogramBinning(15).fit(_softmax(logits), labels)


def isotonic(labels: np.ndarray, logits: np.ndarray) -> None:
    _fit(tu.IsotonicRegressionScaler(), labels, logits)


def bbq(labels: np.ndarray, logits: np.ndarray) -> None:
    binning.BBQ().fit(_softmax(logits), labels)


def scaling_binning(labels: np.ndarray, logits: np.ndarray) -> None:
    calibration.PlattBinnerTopCalibrator(len(labels), 15).train_calibration(
        _softmax(logits), labels
    )


def variance_scaling(targets: np.ndarray, mean: np.ndarray, std: np.ndarray) -> None:
    regression.VarianceScaling().fit((mean, std), targets)
