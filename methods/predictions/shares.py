"""Probabilities as users give them, pooled so that equal values, such as vote shares, stay tied."""

import numpy as np

from shiftbench.methods.predictions.categorical import Prediction, Samples, entropy

ROUNDING = 0.0115
"""A row that sums to within this of 1 is taken as it is. Dividing by its sum would break ties."""


@np.errstate(divide="ignore")
def pool_shares(probs: np.ndarray) -> Prediction:
    """`Samples.pool` for probabilities [S, N, K], which have no energy."""
    sums = np.einsum("snk->sn", probs)
    if (is_off := np.abs(sums - 1) > ROUNDING).any():
        probs = probs / np.where(is_off, sums, 1)[..., None]
    if len(probs) == 1:
        mean = np.minimum(probs[0], 1, dtype=np.float64)
        log_probs, none = np.log(mean), np.zeros(len(mean))
        scores = {"expected_entropy": without_noise(entropy(mean, log_probs))}
        spread = dict.fromkeys(("mutual_information", "expected_kl", "softmax_variance"), none)
        return Prediction(log_probs, scores | spread)
    scores = Samples(np.log(probs)).pool().scores
    del scores["energy"]
    mean = np.minimum(without_noise(probs.mean(axis=0, dtype=np.float64)), 1)
    return Prediction(np.log(mean), {name: without_noise(x) for name, x in scores.items()})


def without_noise(values: np.ndarray) -> np.ndarray:
    """Round float64 to 12 digits, so that sums of the same terms in another order are equal."""
    if values.dtype != np.float64:
        return values
    return ((values.view(np.int64) + 2**12) & -(2**13)).view(np.float64)
