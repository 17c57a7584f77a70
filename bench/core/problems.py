"""Classification or regression: which of them a method, calibrator or metric is made for."""

from typing import Literal

from shiftbench.core.errors import Unsuitable

Problem = Literal["classification", "regression"]
BOTH: tuple[Problem, ...] = ("classification", "regression")


def suits(part: object, problem: Problem) -> bool:
    """Whether `problem` is among the part's `problems`, which default to classification."""
    return problem in getattr(part, "problems", ("classification",))


def check_suits(name: str, part: object, problem: Problem) -> None:
    if not suits(part, problem):
        raise Unsuitable(f"{name} does not apply to {problem}.")
