"""Intra order-preserving calibration (Rahimi et al., 2020): a network rescales the logits' gaps."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from shiftbench.core.errors import InputError, check_count, check_number
from shiftbench.methods.calibration.arrays import Scale, check_classes, check_shapes, logits_of
from shiftbench.methods.calibration.logit_map import LogitMap, MapLikelihood
from shiftbench.methods.calibration.solving import (
    WEAK_PRIOR,
    LossAndGradient,
    minimise,
    softmax_nll,
)
from shiftbench.methods.predictions.categorical import Prediction, log_softmax

INPUT_SCALE = 0.25
"""Brings standard logits into the range where tanh responds."""


@dataclasses.dataclass(frozen=True)
class OrderPreserving:
    """Diagonal: one increasing map for every logit, whose slope is a network of that logit.

    Order-invariant: a network of the sorted logits gives a factor for each gap between them.
    `decay` is the precision of a Gaussian prior on the network's weights, per output: under a
    fixed one, the diagonal form shrinks to a temperature or the other overfits.
    """

    order_invariant: bool = False
    hidden: Sequence[int] = (10, 10)
    decay: float = 1.0

    def __post_init__(self) -> None:
        check_number("calibrator.decay", self.decay, above=0)
        if not isinstance(self.order_invariant, bool):
            raise InputError("calibrator.order_invariant must be true or false.")
        if not isinstance(self.hidden, Sequence):
            raise InputError("calibrator.hidden must be a list of layer widths.")
        for width in self.hidden:
            check_count("calibrator.hidden", width, max_value=1000)

    def fit(self, prediction: Prediction, labels: np.ndarray) -> "LogitMap | FittedOrderInvariant":
        return (self._invariant if self.order_invariant else self._diagonal)(prediction, labels)

    def _diagonal(self, prediction: Prediction, labels: np.ndarray) -> LogitMap:
        likelihood = MapLikelihood.of(prediction, labels)
        knots = likelihood.knots
        width = knots[1] - knots[0]
        midpoints = knots[None, 1:] - width / 2

        def values(slopes: np.ndarray) -> np.ndarray:
            return np.append(0, np.cumsum(slopes) * width)

        def nll(slopes: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = likelihood.nll(values(slopes))
            return loss, np.cumsum(gradient[:0:-1])[None, ::-1] * width

        slopes, _ = _forward(self._train(nll, midpoints, outputs=1), midpoints)
        return LogitMap(likelihood.scale, knots, values(slopes))

    def _invariant(self, prediction: Prediction, labels: np.ndarray) -> "FittedOrderInvariant":
        check_classes("order-invariant order_preserving", prediction, max_value=100)
        logits = logits_of(prediction)
        scale = Scale.of(logits)
        ranked, ranks = _ranked(scale(logits))
        gaps, true = -np.diff(ranked, axis=0), ranks[np.arange(len(labels)), labels]
        below = np.tri(len(ranked), len(gaps), -1)

        def nll(factors: np.ndarray) -> tuple[float, np.ndarray]:
            loss, slope = softmax_nll(-below @ (gaps * factors), true)
            return loss, (-below.T @ slope) * gaps

        return FittedOrderInvariant(scale, self._train(nll, ranked, outputs=len(gaps)))

    def _train(
        self, nll: LossAndGradient, inputs: np.ndarray, *, outputs: int
    ) -> tuple["DenseWeights", ...]:
        """Minimise `nll` of the network's outputs. It starts constant, which is a temperature."""
        shapes = [(n, m + 1) for m, n in itertools.pairwise([len(inputs), *self.hidden, outputs])]
        random = np.random.default_rng(0)
        start = [random.normal(0, shape[1] ** -0.5, shape) for shape in shapes]
        start[-1][:] = 0
        precisions = [np.full(shape, float(self.decay * outputs)) for shape in shapes]
        precisions[-1][:, -1] = WEAK_PRIOR
        precision = np.concatenate(precisions, axis=None)
        cuts = np.cumsum([block.size for block in start])[:-1]

        def layers(flat: np.ndarray) -> tuple[DenseWeights, ...]:
            blocks = map(np.reshape, np.split(flat, cuts), shapes)
            return tuple(DenseWeights(block[:, :-1], block[:, -1]) for block in blocks)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            factors, backward = _forward(layers(flat), inputs)
            loss, slope = nll(factors)
            return loss + precision @ flat**2 / 2, backward(slope) + precision * flat

        return layers(minimise("order_preserving", objective, np.concatenate(start, axis=None)))


@dataclasses.dataclass(frozen=True)
class DenseWeights:
    weights: np.ndarray
    biases: np.ndarray

    def __post_init__(self) -> None:
        check_shapes((self.weights, "oi"), (self.biases, "o"))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.weights @ x + self.biases[:, None]


@dataclasses.dataclass(frozen=True)
class FittedOrderInvariant:
    scale: Scale
    layers: tuple[DenseWeights, ...]

    def __post_init__(self) -> None:
        outputs, inputs = zip(*(layer.weights.shape for layer in self.layers), strict=True)
        if outputs != (*inputs[1:], inputs[0] - 1):
            raise InputError("The network's layers do not fit one another.")

    def log_probs(self, prediction: Prediction) -> np.ndarray:
        ranked, ranks = _ranked(self.scale(logits_of(prediction)))
        factors, _ = _forward(self.layers, ranked)
        drops = np.cumsum(np.diff(ranked, axis=0) * factors, axis=0)
        return log_softmax(np.take_along_axis(np.pad(drops.T, ((0, 0), (1, 0))), ranks, axis=1))


def _ranked(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logits [N, K] in falling order as [K, N], and each class's rank [N, K]."""
    order = np.argsort(-x, axis=1)
    return np.ascontiguousarray(np.take_along_axis(x, order, axis=1).T), np.argsort(order, axis=1)


def _forward(
    layers: Sequence[DenseWeights], x: np.ndarray
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """A tanh network's positive outputs for x [D, N], and the map from their gradient to its own.

    Written out because the whole fit takes less time than importing JAX.
    """
    inputs = [x * INPUT_SCALE]
    for layer in layers[:-1]:
        inputs.append(np.tanh(layer(inputs[-1])))
    last = layers[-1](inputs[-1])

    def backward(slope: np.ndarray) -> np.ndarray:
        slope, gradients = slope * special.expit(last), []
        for layer, seen in zip(layers[::-1], inputs[::-1], strict=True):
            gradients.append(np.column_stack([slope @ seen.T, slope.sum(axis=1)]))
            slope = (layer.weights.T @ slope) * (1 - seen**2)
        return np.concatenate(gradients[::-1], axis=None)

    return np.logaddexp(last, 0) + 1e-6, backward
