"""Parts of a timestamp as ids."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._steps import Learner, Step, Transform, as_matrix, is_gap
from feedline.schema import Column, DataError, Feature, Timestamp
from feedline.schema.errors import excerpt, listing

Moments = NDArray[np.datetime64]


def _since_1970(moments: Moments, unit: str) -> NDArray[np.int64]:
    return moments.astype(f"datetime64[{unit}]").view(np.int64)


def _days_into(moments: Moments, unit: str) -> NDArray[np.int64]:
    return _since_1970(moments, "D") - _since_1970(moments.astype(f"datetime64[{unit}]"), "D")


# Each part's number of values, and its value counted from 0.
_CYCLES: dict[str, tuple[int, Callable[[Moments], NDArray[np.int64]]]] = {
    "quarter": (4, lambda moments: _since_1970(moments, "M") % 12 // 3),
    "month": (12, lambda moments: _since_1970(moments, "M") % 12),
    "day": (31, lambda moments: _days_into(moments, "M")),
    "day_of_year": (366, lambda moments: _days_into(moments, "Y")),
    "weekday": (7, lambda moments: (_since_1970(moments, "D") + 3) % 7),
    "hour": (24, lambda moments: _since_1970(moments, "h") % 24),
    "minute": (60, lambda moments: _since_1970(moments, "m") % 60),
    "second": (60, lambda moments: _since_1970(moments, "s") % 60),
}


def _checked(parts: str | Iterable[str]) -> list[str]:
    names, known = [parts] if isinstance(parts, str) else list(parts), ["year", *_CYCLES]
    if not names or not set(names) <= set(known):
        raise ValueError(f"the parts of a timestamp are {listing(known)}; got {listing(names)}")
    return names


class TimeParts(Transform):
    """An id from 1 for each of `parts` of each timestamp, in UTC. A gap gives 0.

    January, Monday and hour 0 are 1. So is the first year of the training data, and years outside
    of it give 0.
    """

    def __init__(
        self,
        columns: str | Iterable[str],
        parts: str | Iterable[str] = ("month", "weekday", "hour"),
    ):
        super().__init__(columns)
        self.parts = _checked(parts)

    def learner(self, feature: Feature) -> Learner:
        wanted = "one timestamp in a row (declare the column as Timestamp())"
        if self.width_of(feature, "M", wanted) != 1:
            raise DataError(f"TimeParts needs {wanted}, but this is {feature!r}")
        return _Years(self.parts)


def _as_moments(column: Column) -> Moments:
    values = as_matrix(column, 1)[:, 0]
    if values.dtype.kind == "M":
        return values
    items = [None if is_gap(value) else value for value in values.tolist()]
    # Only the request's schema knows the format, and 01/02 must not be guessed at.
    if texts := [item for item in items if isinstance(item, str | bytes)]:
        raise DataError(f"{excerpt(texts[0])} is text; decode it with input_schema first")
    return np.array([Timestamp().encode_example(item) for item in items], "datetime64[us]")


class Calendar(Step):
    kind = "time_parts"

    def __init__(self, parts: Sequence[str], first_year: int, years: int):
        self._parts = _checked(parts)
        self._first_year, self._years = operator.index(first_year), operator.index(years)
        self.width = len(self._parts)
        self.sizes = [(_CYCLES[p][0] if p in _CYCLES else years) + 1 for p in self._parts]

    def write(self, column: Column, out: NDArray[Any]) -> None:
        moments = _as_moments(column)
        for place, part in enumerate(self._parts):
            if part in _CYCLES:
                out[:, place] = _CYCLES[part][1](moments) + 1
            else:
                ids = _since_1970(moments, "Y") + (1971 - self._first_year)
                out[:, place] = ids * ((ids > 0) & (ids <= self._years))
        out[np.isnat(moments)] = 0

    def arguments(self) -> dict[str, Any]:
        return {"parts": self._parts, "first_year": self._first_year, "years": self._years}


class _Years(Learner):
    def __init__(self, parts: list[str]):
        self._parts = parts
        self._span: list[int] = []

    def add(self, column: Column) -> None:
        moments = _as_moments(column)
        if len(present := moments[~np.isnat(moments)]):
            ends = _since_1970(np.array([present.min(), present.max()]), "Y") + 1970
            years = [*self._span, *ends.tolist()]
            self._span = [min(years), max(years)]

    def finish(self) -> Step:
        first, last = self._span or (1970, 1969)
        return Calendar(self._parts, first, last - first + 1)
