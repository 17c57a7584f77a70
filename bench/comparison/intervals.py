"""Means with 95% intervals. NaN stands for a seed that was not run, and for no interval."""

from typing import NamedTuple

import numpy as np

from shiftbench.core import tables


class Estimate(NamedTuple):
    """The interval is `mean` ± `margin`. All four have one shape."""

    mean: np.ndarray
    margin: np.ndarray
    standard_error: np.ndarray
    seeds: np.ndarray

    def at(self, *index: int) -> "Estimate":
        return Estimate(*(part[index] for part in self))

    @property
    def sign(self) -> int:
        """Of a single estimate: 1 or -1 where its whole interval is on that side of 0, else 0."""
        return int(np.sign(self.mean)) if abs(self.mean) > self.margin else 0

    def text(self) -> str:
        """A single estimate for a sentence, with a typeset minus sign."""
        return tables.plus_minus(float(self.mean), float(self.margin)).replace("-", "−")


def over_seeds(values: np.ndarray) -> Estimate:
    """Student's interval along the last axis."""
    present = ~np.isnan(values)
    seeds = present.sum(axis=-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = values.sum(axis=-1, where=present) / seeds
        squares = np.square(values - mean[..., None]).sum(axis=-1, where=present)
        error = np.sqrt(squares / (seeds * np.maximum(seeds - 1, 0)))
    return Estimate(mean, _student(seeds - 1) * error, error, seeds)


def paired(first: np.ndarray, second: np.ndarray) -> Estimate:
    """`first` minus `second`, paired by seed."""
    with np.errstate(invalid="ignore"):
        return over_seeds(first - second)


def over_seeds_and_examples(values: np.ndarray) -> Estimate:
    """For [seeds, examples], where both are random draws and every seed met every example.

    The spread of the seeds' means holds the seeds' effect and the interaction; the examples' effect
    comes from a two-way analysis of variance. Each part takes its own Student quantile (Banerjee,
    1960), which errs on the wide side. One seed gives the examples' part alone.
    """
    seeds, examples = values.shape
    by_seed, by_example = over_seeds(values.mean(axis=1)), over_seeds(values.mean(axis=0))
    if seeds == 1 or examples == 1 or not np.isfinite(by_seed.mean):
        return (by_example if seeds == 1 else by_seed)._replace(seeds=by_seed.seeds)
    residual = values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + by_seed.mean
    interaction = np.square(residual).sum() / ((seeds - 1) * (examples - 1) * values.size)
    of_examples = np.sqrt(max(by_example.standard_error**2 - interaction, 0))
    return by_seed._replace(
        margin=np.hypot(by_seed.margin, _student(by_example.seeds - 1) * of_examples),
        standard_error=np.hypot(by_seed.standard_error, of_examples),
    )


def _student(freedom: np.ndarray) -> np.ndarray:
    from scipy import special

    distinct, places = np.unique(freedom, return_inverse=True)
    return special.stdtrit(np.maximum(distinct, 1), 0.975)[places].reshape(np.shape(freedom))
