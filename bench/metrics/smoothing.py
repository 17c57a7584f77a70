"""Calibration error without bins: kernel estimates, reflected at 0 and 1.

Examples are spread over a fine grid and smoothed by FFT, so the cost is linear in their number.
"""

from collections.abc import Callable

import numpy as np

CELLS = 2**14
GRID = np.linspace(0, 1, CELLS + 1)
BISECTIONS = 10


def kernel_ece(confidence: np.ndarray, correct: np.ndarray) -> float:
    """∫ |t − accuracy(t)| density(t) dt, by a triweight kernel (Zhang et al., 2020).

    The kernel's standard deviation is that of the correct examples' confidence times (2N)^(−1/5).
    Where that is 0, nothing is smoothed.
    """
    spread = float(confidence[correct].std()) if correct.any() else 0
    radius = max(3 * spread * (2 * len(confidence)) ** -0.2, 1 / CELLS)
    everything, right = (
        _smooth(_on_grid(confidence, weights), _triweight, radius) for weights in (1, correct)
    )
    return float(np.trapezoid(np.abs(GRID * everything - right)))


def smooth_ece(confidence: np.ndarray, correct: np.ndarray) -> float:
    """∫ |smoothed residual|, at the Gaussian width that equals it (Błasiok and Nakkiran, 2024)."""
    residual = _on_grid(confidence, confidence - correct)

    def error(width: float) -> float:
        return float(np.trapezoid(np.abs(_smooth(residual, _gaussian, width))))

    narrow, wide = 0.0, 1.0
    for _ in range(BISECTIONS):
        middle = (narrow + wide) / 2
        narrow, wide = (middle, wide) if error(middle) > middle else (narrow, middle)
    return error(wide)


def _on_grid(confidence: np.ndarray, weights: np.ndarray | float) -> np.ndarray:
    """Each weight over N, shared between the two nearest points of the grid."""
    position = confidence.clip(0, 1) * CELLS
    left = np.minimum(position.astype(np.intp), CELLS - 1)
    to_right = (position - left) * weights
    mass = np.bincount(left, weights - to_right, len(GRID))
    return (mass + np.bincount(left + 1, to_right, len(GRID))) / len(confidence)


def _smooth(
    mass: np.ndarray, kernel: Callable[[np.ndarray], np.ndarray], scale: float
) -> np.ndarray:
    """Reflection at both ends is convolution on a circle that holds [0, 1] and its mirror image."""
    circle = np.concatenate([mass[:-1], mass[:0:-1]])
    circle[[0, CELLS]] *= 2
    distances = np.arange(len(circle)) / CELLS + 2 * np.arange(-3, 3)[:, None]
    weights = kernel(distances / scale).sum(axis=0)
    return np.fft.irfft(np.fft.rfft(circle) * np.fft.rfft(weights / weights.sum()))[: len(GRID)]


def _triweight(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - distance**2, 0) ** 3


def _gaussian(distance: np.ndarray) -> np.ndarray:
    return np.exp(-(distance**2) / 2)
