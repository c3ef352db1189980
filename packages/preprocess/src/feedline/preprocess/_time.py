"""Parts of a timestamp as ids."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._steps import ColumnTransform, Learner, Step, as_matrix
from feedline.schema import Column, DataError, Feature, Timestamp
from feedline.schema.coercion import coerce
from feedline.schema.errors import excerpt, listing
from feedline.schema.gaps import is_gap

Times = NDArray[np.datetime64]


def _since_1970(times: Times, unit: str) -> NDArray[np.int64]:
    return times.astype(f"datetime64[{unit}]").view(np.int64)


def _days_into(times: Times, unit: str) -> NDArray[np.int64]:
    return _since_1970(times, "D") - _since_1970(times.astype(f"datetime64[{unit}]"), "D")


# Each part's number of values, and its value counted from 0.
_CYCLES: dict[str, tuple[int, Callable[[Times], NDArray[np.int64]]]] = {
    "quarter": (4, lambda times: _since_1970(times, "M") % 12 // 3),
    "month": (12, lambda times: _since_1970(times, "M") % 12),
    "day": (31, lambda times: _days_into(times, "M")),
    "day_of_year": (366, lambda times: _days_into(times, "Y")),
    "weekday": (7, lambda times: (_since_1970(times, "D") + 3) % 7),
    "hour": (24, lambda times: _since_1970(times, "h") % 24),
    "minute": (60, lambda times: _since_1970(times, "m") % 60),
    "second": (60, lambda times: _since_1970(times, "s") % 60),
}


def _checked(parts: str | Iterable[str]) -> list[str]:
    names, known = [parts] if isinstance(parts, str) else list(parts), ["year", *_CYCLES]
    if not names or not set(names) <= set(known):
        raise ValueError(f"the parts of a timestamp are {listing(known)}; got {listing(names)}")
    return names


class TimeParts(ColumnTransform):
    """An id from 1 for each of `parts` of each timestamp, in UTC. A gap gives 0.

    January, Monday and hour 0 are 1. So is the first year of the training data, and years outside
    of it give 0.

    Args:
        columns: The names of columns of timestamps.
        parts: Any of "year", "quarter", "month", "day", "day_of_year", "weekday", "hour", "minute"
            and "second".

    Example:
        >>> import numpy as np
        >>> from feedline.preprocess import Preprocessor, TimeParts
        >>> rows = {"at": np.array(["2024-03-04T05:00"], "datetime64[s]")}
        >>> Preprocessor.fit(rows, {"ids": TimeParts("at")})(rows)["ids"].tolist()
        [[3, 1, 6]]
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
        return _YearsLearner(self.parts)


def _as_times(column: Column) -> Times:
    values = as_matrix(column, 1)[:, 0]
    if values.dtype.kind == "M":
        return values
    # Only the request's schema knows the format: 01/02 or 20240102 must not be guessed at.
    for value in values.tolist():
        if isinstance(value, str | bytes | int | float) and not is_gap(value):
            kind = "text" if isinstance(value, str | bytes) else "a number"
            raise DataError(f"{excerpt(value)} is {kind}; decode it with input_schema first")
    return np.asarray(coerce(values, Timestamp()))


class TimePartsStep(Step):
    kind = "time_parts"

    def __init__(self, parts: Sequence[str], first_year: int, years: int):
        self._parts = _checked(parts)
        self._first_year, self._years = operator.index(first_year), operator.index(years)
        self.width = len(self._parts)
        self.sizes = [(_CYCLES[p][0] if p in _CYCLES else years) + 1 for p in self._parts]

    def write(self, column: Column, out: NDArray[Any]) -> None:
        times = _as_times(column)
        for place, part in enumerate(self._parts):
            if part in _CYCLES:
                out[:, place] = _CYCLES[part][1](times) + 1
            else:
                ids = _since_1970(times, "Y") + (1971 - self._first_year)
                out[:, place] = np.where((ids > 0) & (ids <= self._years), ids, 0)
        out[np.isnat(times)] = 0

    def arguments(self) -> dict[str, Any]:
        return {"parts": self._parts, "first_year": self._first_year, "years": self._years}


class _YearsLearner(Learner):
    def __init__(self, parts: list[str]):
        self._parts = parts
        self._span: list[int] = []

    def add(self, column: Column) -> None:
        times = _as_times(column)
        if len(present := times[~np.isnat(times)]):
            ends = _since_1970(np.array([present.min(), present.max()]), "Y") + 1970
            years = [*self._span, *ends.tolist()]
            self._span = [min(years), max(years)]

    def finish(self) -> Step:
        first, last = self._span or (1970, 1969)
        return TimePartsStep(self._parts, first, last - first + 1)
