"""Split conformal prediction: sets of classes that hold the label at a stated rate."""

import bisect
import dataclasses
import math

import numpy as np

from shiftbench.core.errors import check_number
from shiftbench.methods.predictions.categorical import Prediction
from shiftbench.metrics.evidence import BlockedPredictions, ClassifierEvidence


@dataclasses.dataclass(frozen=True)
class Conformal:
    """Coverage and mean size of two kinds of set, with thresholds from the validation data.

    LAC (Sadinle et al., 2019) takes the classes whose probability reaches a threshold. APS (Romano
    et al., 2020) takes classes from the likeliest down until their mass reaches one, the last class
    at random. Its draw is averaged out exactly, so nothing depends on a seed or on the rows' order;
    the guarantee is then that of conformal risk control (Angelopoulos et al., 2024).
    """

    coverage: float = 0.9

    def __post_init__(self) -> None:
        check_number("coverage", self.coverage, above=0, below=1)

    def __call__(self, evidence: ClassifierEvidence) -> dict[str, float]:
        predictions = evidence.predictions
        if predictions is None or (validation := evidence.validation().predictions) is None:
            return {}
        floor, tail = self._thresholds(validation)

        def totals(prediction: Prediction, labels: np.ndarray | None) -> dict[str, float]:
            rising = np.sort(np.exp(prediction.log_probs, dtype=np.float64, order="C"), axis=1)
            sums = {
                "lac_size": np.sum(prediction.log_probs >= floor),
                "aps_size": _chance_in_set(rising, rising.cumsum(axis=1) - rising, tail).sum(),
            }
            if labels is not None:
                log_prob, prob, below = _of_labels(prediction, labels)
                sums["lac_coverage"] = np.sum(log_prob >= floor)
                sums["aps_coverage"] = _chance_in_set(prob, below, tail).sum()
            return sums

        blocks = predictions.map(totals)
        return {
            name: math.fsum(block[name] for block in blocks) / predictions.count
            for name in ("lac_coverage", "lac_size", "aps_coverage", "aps_size")
            if name in blocks[0]
        }

    def _thresholds(self, validation: BlockedPredictions) -> tuple[np.float64, float]:
        """LAC's least log probability, and the mass that APS leaves out.

        Unlike 1 − p and the mass taken, these keep their precision for a very confident model.
        With too few rows for the coverage, both admit every class.
        """
        log_prob, prob, below = np.concatenate(validation.map(_of_labels), axis=1)
        needed = round((validation.count + 1) * self.coverage, 9)
        if needed > validation.count:
            return np.float64(-np.inf), 0.0

        def covers_too_few(bits: int) -> bool:
            return _chance_in_set(prob, below, np.int64(bits).view(np.float64)).sum() < needed

        # Floats from 0 to 2 are ordered as their bits are, so this is exact at any magnitude.
        bits = bisect.bisect_left(range(2**62), True, key=covers_too_few) - 1
        return np.sort(log_prob)[-math.ceil(needed)], np.int64(bits).view(np.float64)


def _of_labels(prediction: Prediction, labels: np.ndarray | None) -> np.ndarray:
    """[3, N]: the label's log probability, its probability, and the mass ranked below it.

    Of tied classes, the lowest index ranks highest.
    """
    assert labels is not None
    log_probs = prediction.log_probs
    count, classes = log_probs.shape
    own = log_probs[np.arange(count), labels][:, None]
    lower = (log_probs < own) | ((log_probs == own) & (np.arange(classes) > labels[:, None]))
    below = (np.exp(log_probs, dtype=np.float64) * lower).sum(axis=1)
    return np.stack([own[:, 0], np.exp(own[:, 0], dtype=np.float64), below])


def _chance_in_set(probs: np.ndarray, below: np.ndarray, tail: float) -> np.ndarray:
    """P(below + U probs ≥ tail) for a uniform U."""
    with np.errstate(all="ignore"):
        chance = (probs - (tail - below)) / probs
    # 0/0 is a class of probability 0 exactly at the threshold, which is in the set.
    return np.fmin(chance, 1, out=chance).clip(min=0, out=chance)
