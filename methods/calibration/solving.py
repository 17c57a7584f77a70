"""The loss and the minimiser that the parametric calibrators share."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import numpy as np
from scipy import optimize
from threadpoolctl import ThreadpoolController

from shiftbench.core.errors import InputError

LossAndGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""Parameters to a loss, summed over rows, and its gradient."""

WEAK_PRIOR = 0.01
"""The precision of N(0, 10²), which keeps an optimum finite when a class is absent or separable."""


_thread_pools = functools.cache(ThreadpoolController)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread within the block: NumPy's and SciPy's pools compete for cores."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def softmax_nll(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """The summed NLL of finite `logits` [K, N], which are overwritten with its gradient.

    Classes come first because NumPy reduces a short last axis several times more slowly.
    """
    true = labels, np.arange(len(labels))
    logits -= logits.max(axis=0)
    loss = -logits[true].sum()
    total = np.exp(logits, out=logits).sum(axis=0)
    logits /= total
    logits[true] -= 1
    return float(loss + np.log(total).sum()), logits


@one_blas_thread()
def minimise(name: str, objective: LossAndGradient, start: np.ndarray) -> np.ndarray:
    """L-BFGS on a vector, until a step gains less than a millionth of the loss."""
    options = {"maxiter": 5000, "ftol": 1e-6, "gtol": 1e-3}
    result = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    if not (result.success and np.isfinite(result.fun)):
        raise _failed(name)
    return result.x


@one_blas_thread()
def minimise_convex(
    name: str,
    objective: LossAndGradient,
    curvature: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    *,
    tolerance: float = 1e-3,
) -> np.ndarray:
    """L-BFGS on parameters [B, D], in coordinates that whiten the Hessian's blocks [B, D, D].

    There the gradient is about the distance to the optimum in standard errors, and the search ends
    when it is below `tolerance`. The coordinates are renewed every few steps.
    """
    for _ in range(100):
        values, vectors = np.linalg.eigh(curvature(start))
        values = np.maximum(values, 1e-14 * values[:, -1:])
        start, slope = _descend(objective, start, vectors / np.sqrt(values)[:, None], tolerance)
        if slope <= tolerance:
            return start
    raise _failed(name)


def _descend(
    objective: LossAndGradient, start: np.ndarray, axes: np.ndarray, tolerance: float
) -> tuple[np.ndarray, float]:
    def moved(step: np.ndarray) -> np.ndarray:
        return start + np.einsum("bij,bj->bi", axes, step.reshape(start.shape))

    def whitened(step: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = objective(moved(step))
        return loss, np.einsum("bij,bi->bj", axes, gradient).ravel()

    options = {"maxiter": 25, "ftol": 0, "gtol": tolerance}
    origin = np.zeros(start.size)
    result = optimize.minimize(whitened, origin, jac=True, method="L-BFGS-B", options=options)
    return moved(result.x), np.abs(result.jac).max()


def _failed(name: str) -> InputError:
    return InputError(f"The {name} calibrator did not converge. Use more validation data.")
