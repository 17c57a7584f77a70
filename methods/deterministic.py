"""The softmax of one network: the baseline that Ovadia et al. (2019) call vanilla."""

import dataclasses

from shiftbench.core.problems import BOTH
from shiftbench.methods import Method


@dataclasses.dataclass(frozen=True)
class Deterministic(Method):
    """The base recipe and a single pass, so its mutual information is 0."""

    problems = BOTH
