"""Calibration error without bins: kernel estimates, reflected at 0 and 1.

Examples are spread over a fine grid and smoothed by FFT, so the cost is linear in their number.
"""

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
    kernel = _triweight(radius)
    everything, right = (_smooth(_spectrum(_on_grid(confidence, x)), kernel) for x in (1, correct))
    return float(np.trapezoid(np.abs(GRID * everything - right)))


def smooth_ece(confidence: np.ndarray, correct: np.ndarray) -> float:
    """∫ |smoothed residual|, at the Gaussian width that equals it (Błasiok and Nakkiran, 2024)."""
    residual = _spectrum(_on_grid(confidence, confidence - correct))

    def error(width: float) -> float:
        return float(np.trapezoid(np.abs(_smooth(residual, _gaussian(width)))))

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


def _spectrum(mass: np.ndarray) -> np.ndarray:
    """Reflection at both ends is convolution on a circle that holds [0, 1] and its mirror image."""
    circle = np.concatenate([mass[:-1], mass[:0:-1]])
    circle[[0, CELLS]] *= 2
    return np.fft.rfft(circle)


def _smooth(spectrum: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return np.fft.irfft(spectrum * kernel)[: len(GRID)]


def _triweight(radius: float) -> np.ndarray:
    """The kernel's spectrum, for a radius below the circle's length of 2."""
    bases = np.maximum(1 - (np.array([GRID, 2 - GRID]) / radius) ** 2, 0)
    weights = (bases * bases * bases).sum(axis=0)
    spectrum = np.fft.rfft(np.concatenate([weights[:-1], weights[:0:-1]]))
    return spectrum / spectrum[0]


def _gaussian(width: float) -> np.ndarray:
    """The kernel's spectrum, in closed form. The cap keeps exp from its slow underflow."""
    return np.exp(-(np.minimum(np.pi * width * CELLS * GRID, 20) ** 2) / 2)
