"""The forms that torchvision accepts for the arguments of steps."""

import math
import operator
from collections.abc import Sequence
from dataclasses import MISSING, fields
from numbers import Real
from typing import Any, TypeAlias

from feedline.image._pixels import MOST_PIXELS
from feedline.schema.errors import listing

Size: TypeAlias = int | Sequence[int]
Values: TypeAlias = float | Sequence[float]


def set_fields(step: object, **values: Any) -> None:
    """Store the checked arguments of a frozen dataclass, each in one form for fingerprints."""
    for name, value in values.items():
        object.__setattr__(step, name, value)


def as_call(step: Any) -> str:
    """Return the call that makes a dataclass, without the arguments that have their defaults."""
    arguments = []
    for field in fields(step):
        value = getattr(step, field.name)
        if field.default is MISSING:
            arguments.append(repr(list(value) if field.name == "steps" else value))
        elif value not in (None, field.default, (field.default,)):
            arguments.append(f"{field.name}={value!r}")
    return f"{type(step).__name__}({', '.join(arguments)})"


def integers(value: Size, name: str, counts: tuple[int, ...], least: int) -> tuple[int, ...]:
    try:
        found = tuple(map(operator.index, _items(value)))
    except TypeError:
        raise TypeError(f"{name} takes integers, got {value!r}") from None
    if len(found) not in counts or not least <= min(found) <= max(found) <= MOST_PIXELS:
        many = " or ".join(map(str, counts))
        raise ValueError(
            f"{name} takes {many} integers from {least} to {MOST_PIXELS:,}, got {value!r}"
        )
    return found


def height_and_width(size: Size) -> tuple[int, int]:
    found = integers(size, "size", (1, 2), 1)
    return found[0], found[-1]


def by_channel(value: Values, name: str) -> tuple[float, ...]:
    found = _numbers(value, name)
    if not 1 <= len(found) <= 4:
        raise ValueError(f"{name} takes one number, or one for each channel, got {value!r}")
    return found


def interval(value: Values, name: str, least: float, most: float = math.inf) -> tuple[float, float]:
    found = _numbers(value, name)
    if len(found) != 2 or not least <= found[0] <= found[1] <= most:
        bounds = f"{least:g} <= low <= high" + (f" <= {most:g}" if most < math.inf else "")
        raise ValueError(f"{name} must be (low, high) with {bounds}, got {value!r}")
    return found[0], found[1]


def one_of(value: Any, name: str, choices: Sequence[str]) -> str:
    """A member of an enum, such as torchvision's `InterpolationMode`, stands for its name."""
    text = str(getattr(value, "name", value)).lower()
    for choice in choices:
        if choice.lower() == text:
            return choice
    raise ValueError(f"{name} must be one of {listing(choices)}, got {value!r}")


def _numbers(value: Values, name: str) -> tuple[float, ...]:
    items = _items(value)
    if not all(isinstance(item, Real) and math.isfinite(item) for item in items):
        raise TypeError(f"{name} takes finite numbers, got {value!r}")
    return tuple(map(float, items))


def _items(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple) else [value]
