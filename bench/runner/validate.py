"""Check the parts of an experiment, any of which may be a user's own."""

import dataclasses
import inspect
from typing import Any

from shiftbench.core.errors import InputError


def check_settings(where: str, part: Any, *, needs: str = "") -> None:
    """Require a frozen dataclass, with the method that it `needs`.

    Keys are made of the fields, so a setting outside them would get another's cached results.
    """
    if isinstance(part, type):
        raise InputError(f"{where} is a class; give an instance, as in {part.__name__}().")
    kind = type(part)
    if needs and not callable(getattr(part, needs, None)):
        raise InputError(f"{where} must have a method `{needs}`; {kind.__name__} has none.")
    frozen = dataclasses.is_dataclass(part) and part.__dataclass_params__.frozen  # type: ignore[union-attr]
    inherits = "__dataclass_fields__" not in vars(kind)
    if not frozen or (inherits and (inspect.get_annotations(kind) or "__init__" in vars(kind))):
        raise InputError(
            f"{where} must be a frozen dataclass with its settings as fields: "
            f"put @dataclasses.dataclass(frozen=True) above class {kind.__name__}."
        )


def check_static(where: str, part: Any, *, needs: str = "") -> None:
    """Require settings that a program can be compiled for."""
    check_settings(where, part, needs=needs)
    try:
        hash(part)
    except TypeError as error:
        raise InputError(
            f"The settings of {where} must be numbers, text or tuples: {error}."
        ) from error
