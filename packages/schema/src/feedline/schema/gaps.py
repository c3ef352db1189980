"""How a source read a column's gaps, so that a request can be read the same way."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "-nan", "null")
"""The words for a missing value outside text columns, in lower case. Any letter case matches."""


def is_null_type(kind: type) -> bool:
    """Whether this is the type of `None`, or of pandas' `NA` or `NaT`."""
    return kind.__name__ in ("NoneType", "NAType", "NaTType")


def is_gap(value: object) -> bool:
    """Whether a Python value is a null, NaN, NaT or empty text."""
    if isinstance(value, str | bytes):
        return not value
    return is_null_type(type(value)) or bool(value != value)


@dataclass(frozen=True)
class GapRule:
    """A reader's `na_values` and `defaults` for one column."""

    na_values: tuple[str, ...] = ()
    default: Any = None
    nulls_only: bool = False
    """Whether the source has nulls of its own, so that NaN and empty text are values."""
    truths: tuple[str, ...] = ()
    """The words for false and true, where gaps made a column of them into text."""

    def __bool__(self) -> bool:
        return bool(self.na_values or self.default is not None or self.truths)

    @cached_property
    def _numbers(self) -> list[float]:
        numbers = []
        for word in self.na_values:
            with suppress(ValueError):
                # Past 2**53 a float would match the neighbouring integers too.
                numbers.append(int(word) if 2**53 <= abs(float(word)) < 2**64 else float(word))
        return numbers

    def read(self, value: Any, is_text: bool) -> Any:
        """The value, or what takes its place: the default, or `None` for a gap that stays."""
        if isinstance(value, list | tuple):
            return [self.read(item, is_text) for item in value]
        if is_text and self.truths and isinstance(value, bool | np.bool_):
            value = self.truths[bool(value)]
        return self.default if self._is_gap(value, is_text) else value

    def _is_gap(self, value: Any, is_text: bool) -> bool:
        if value is None or self.nulls_only:
            return value is None
        if isinstance(value, bytes):
            value = value.decode(errors="surrogateescape")
        if isinstance(value, str):
            word = value if is_text else value.strip()
            usual = not is_text and word.lower() in MISSING_WORDS
            return not word or usual or word in self.na_values
        if not isinstance(value, int | float | np.generic | date):
            return False
        if value != value:
            return True
        return str(value) in self.na_values or (not is_text and value in self._numbers)

    def read_array(self, values: NDArray[Any], is_text: bool) -> NDArray[Any]:
        """`read` for each value. The array itself comes back if nothing changes."""
        kind = values.dtype.kind
        if kind not in ("TU" if is_text else "iufM"):
            given = list(values.flat)
            read = [self.read(value, is_text) for value in given]
            if all(new is old for new, old in zip(read, given, strict=True)):
                return values
            return np.fromiter(read, object, len(read)).reshape(values.shape)
        if self.nulls_only:
            return values
        gaps = values == "" if is_text else values != values
        if self.default is None:
            gaps[...] = False
        for word in self.na_values if is_text else self._numbers if kind != "M" else ():
            if word != self.default:
                gaps |= values == word
        if not gaps.any() or (is_text and self.default == "" and not any(values[gaps])):
            return values
        if kind == "M":
            return np.where(gaps, np.datetime64(self.default), values)
        if kind == "f":
            fill = np.nan if self.default is None else self.default
            changes = fill == fill or not np.isnan(values[gaps]).all()
            return np.where(gaps, fill, values) if changes else values
        objects = values.astype(object)
        objects[gaps] = self.default
        return objects

    def with_default(self, default: Any) -> Self:
        """This rule with another default, as it would come back from JSON."""
        return self.from_dict(replace(self, default=default).to_dict())

    def to_dict(self) -> dict[str, Any]:
        return {
            "na_values": list(self.na_values),
            "default": _saved(self.default),
            "nulls_only": self.nulls_only,
            "truths": list(self.truths),
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        na_values, truths = (tuple(map(str, saved[key])) for key in ("na_values", "truths"))
        if len(truths) not in (0, 2):
            raise ValueError("truths must be the words for false and true")
        return cls(na_values, _loaded(saved["default"]), bool(saved["nulls_only"]), truths)


def read_gaps(rules: tuple[GapRule, ...], values: NDArray[Any], is_text: bool) -> NDArray[Any]:
    """A column under one rule for all its values, or one for each value of a row."""
    if len(rules) == 1:
        return rules[0].read_array(values, is_text)
    if values.size != len(values) * len(rules):
        return values  # Whoever checks the shape says what is wrong.
    given = list(values.reshape(-1, len(rules)).T)
    read = [rule.read_array(part, is_text) for rule, part in zip(rules, given, strict=True)]
    if all(new is old for new, old in zip(read, given, strict=True)):
        return values
    return np.stack(read, axis=1).reshape(values.shape)


def _saved(value: Any) -> Any:
    """A default as JSON."""
    if isinstance(value, np.ndarray):
        return _saved(value[()]) if not value.ndim else list(map(_saved, value))
    if isinstance(value, np.datetime64 | date):
        return {"time": str(value)}
    if isinstance(value, np.number | np.bool_) and not isinstance(value, np.timedelta64):
        value = value.item()
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value if isinstance(value, str | int | float | None) else str(value)


def _loaded(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return tuple(map(_loaded, saved)) if isinstance(saved, list) else saved
    ((kind, text),) = saved.items()
    loaders: dict[str, Any] = {"time": np.datetime64, "bytes": bytes.fromhex, "float": float}
    return loaders[kind](text)
