"""The error that users see as a message, and the checks of settings that raise it."""

import difflib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The user's settings or data are at fault; the message names the cause."""

    status = 1


class Unsuitable(InputError):
    """A method or a setting does not apply to this kind of task. `method=all` skips it."""


class NeedsTensorFlow(InputError):
    """The data needs the tfds extra. On this exit status `make bench` installs it and retries."""

    status = 3


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`."""
    choices = sorted(choices)
    close = difflib.get_close_matches(str(name).lower(), choices, n=1)
    guess = f" Did you mean '{close[0]}'?" if close else ""
    return InputError(f"Unknown {kind} '{name}'.{guess} Choose from: {', '.join(choices)}.")


def check_choice(kind: str, name: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if name not in choices:
        raise unknown(kind, name, choices)


def check_kind(name: str, value: object, kind: Any) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}; got {value!r}.")


def check_count(name: str, value: object, *, min_value: int = 1, max_value: int) -> None:
    """Require a whole number in [min_value, max_value]."""
    if isinstance(value, bool) or not (
        isinstance(value, Integral) and min_value <= int(value) <= max_value
    ):
        raise InputError(
            f"{name} must be a whole number from {min_value} to {max_value:,}; got {value!r}."
        )


def check_number(
    name: str,
    value: object,
    *,
    above: float = -math.inf,
    min_value: float = -math.inf,
    below: float = math.inf,
) -> None:
    """Require a finite number within the bounds that are given."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (above < number < below and min_value <= number):
        bounds = {"above": above, "of at least": min_value, "below": below}
        wanted = " and".join(f" {word} {x:g}" for word, x in bounds.items() if math.isfinite(x))
        raise InputError(f"{name} must be a number{wanted}; got {value!r}.")
