"""Parts of a timestamp as ids."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._ids import TIME_PARTS, time_parts
from feedline.preprocess._steps import Step
from feedline.preprocess._time_zones import checked_zone, offset_changes
from feedline.preprocess._transform import ColumnTransform, Learner, Use
from feedline.preprocess._values import as_times
from feedline.schema import Column, DataError, Feature
from feedline.schema.errors import listing

_LARGEST_IDS = {
    "quarter": 4,
    "month": 12,
    "day": 31,
    "day_of_year": 366,
    "weekday": 7,
    "hour": 24,
    "minute": 60,
    "second": 60,
}
_TICKS_IN_A_SECOND = {
    np.dtype("M8[ms]"): 10**3,
    np.dtype("M8[us]"): 10**6,
    np.dtype("M8[ns]"): 10**9,
}


def _checked(parts: str | Iterable[str]) -> list[str]:
    names = [parts] if isinstance(parts, str) else list(parts)
    if not names or not set(names) <= set(TIME_PARTS):
        raise ValueError(
            f"the parts of a timestamp are {listing(TIME_PARTS)}; got {listing(names)}"
        )
    return names


class TimeParts(ColumnTransform):
    """An id from 1 for each of `parts` of each timestamp. A gap gives 0.

    January, Monday and hour 0 are 1. So is the first year of the training data, and years outside
    of it give 0.

    Args:
        columns: The names of columns of timestamps.
        parts: Any of "year", "quarter", "month", "day", "day_of_year", "weekday", "hour", "minute"
            and "second".
        time_zone: The name of the zone whose clocks to read, such as "America/New_York". By
            default it is UTC. Timestamps are taken to be in UTC, and dates are left as they are.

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
        *,
        time_zone: str | None = None,
    ):
        super().__init__(columns)
        self.parts, self.time_zone = _checked(parts), checked_zone(time_zone)

    def _learner(self, features: list[Feature], use: Use) -> Learner:
        (feature,) = features
        wanted = "one timestamp in a row (declare the column as Timestamp())"
        if self._width_of(feature, "M", wanted) != 1:
            raise DataError(f"TimeParts needs {wanted}, but this is {feature!r}")
        is_date = np.datetime_data(feature.dtype)[0] in ("Y", "M", "W", "D")
        return _YearsLearner(self.parts, None if is_date else self.time_zone)


def _seconds_of(times: NDArray[Any]) -> NDArray[np.int64]:
    if (ticks := _TICKS_IN_A_SECOND.get(times.dtype)) is None:
        return times.astype("datetime64[s]", copy=False).view(np.int64)
    # NumPy's cast is slower, and wraps pandas' earliest time around to the year 2262.
    seconds = times.view(np.int64) // ticks
    np.copyto(seconds, times.view(np.int64), where=np.isnat(times))
    return seconds


def _write_parts(
    times: NDArray[Any], parts: list[str], zone: str | None, out: NDArray[Any]
) -> None:
    seconds = _seconds_of(times)
    time_parts(seconds, offset_changes(zone, seconds), bytes(map(TIME_PARTS.index, parts)), out)


class TimePartsStep(Step):
    kind = "time_parts"

    def __init__(
        self, parts: Sequence[str], first_year: int, years: int, time_zone: str | None = None
    ):
        self._parts, self._zone = _checked(parts), checked_zone(time_zone)
        self._first_year, self._years = operator.index(first_year), operator.index(years)
        if not (abs(self._first_year) < 2**40 and 0 <= self._years < 2**40):
            raise DataError("its years are out of range")
        self.width, self.version = len(self._parts), 2 if time_zone else 1
        self.sizes = [_LARGEST_IDS.get(part, years) + 1 for part in self._parts]

    def write(self, columns: Sequence[Column], out: NDArray[Any]) -> None:
        times = as_times(columns[0])
        _write_parts(times, self._parts, self._zone, out)
        for place, part in enumerate(self._parts):
            if part == "year":
                ids = out[:, place] + (1 - self._first_year)
                out[:, place] = ids * ((ids > 0) & (ids <= self._years) & ~np.isnat(times))

    def arguments(self) -> dict[str, Any]:
        zone = {"time_zone": self._zone} if self._zone else {}
        return {"parts": self._parts, "first_year": self._first_year, "years": self._years, **zone}


class _YearsLearner:
    def __init__(self, parts: list[str], zone: str | None):
        self._parts, self._zone = parts, zone
        self._span: list[int] = []

    def add(self, columns: Sequence[Column]) -> None:
        times = as_times(columns[0])
        is_gap, present = np.isnat(times), times.view(np.int64)  # Integers compare quicker.
        if len(present := present[~is_gap] if is_gap.any() else present):
            extremes = np.array([present.min(), present.max()]).view(times.dtype)
            ends = np.empty((2, 1), np.int64)
            _write_parts(extremes, ["year"], self._zone, ends)
            years = [*self._span, *ends[:, 0].tolist()]
            self._span = [min(years), max(years)]

    def finish(self) -> Step:
        first, last = self._span or (1970, 1969)
        return TimePartsStep(self._parts, first, last - first + 1, self._zone)
