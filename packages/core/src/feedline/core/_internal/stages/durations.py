"""Moments and durations as users write them, for `split(at=, gap=)` and `window(every=)`."""

import datetime
import math
import re
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.core.errors import PipelineError
from feedline.schema import DataError, Timestamp

Moment: TypeAlias = np.datetime64 | np.timedelta64 | int | float
Duration: TypeAlias = np.timedelta64 | int | float

_UNITS = {unit: unit for unit in ("ns", "us", "ms", "s", "h", "D", "W")}
_UNITS |= {"min": "m", "d": "D", "w": "W", "mo": "M", "y": "Y"}
"""NumPy's name for each unit."""


def as_moment(value: Any, argument: str) -> Moment:
    """Return a number as it is, and a date, a datetime or ISO 8601 text as datetime64 in UTC."""
    if _is_number(value):
        return _plain(value)
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return as_duration(value, argument)
    if isinstance(value, np.datetime64) and not np.isnat(value):
        return value
    if isinstance(value, str) and re.fullmatch(r"\d{4}(-(0[1-9]|1[0-2]))?", value):
        return np.datetime64(value, "D")
    if value and isinstance(value, str | datetime.date):
        for unit in ("D", "s", "us", "ns"):
            with suppress(DataError):
                moment: np.datetime64[Any] = Timestamp(unit=unit).encode_example(value)
                return moment
    raise PipelineError(
        f"{argument} takes a number, a date, a datetime or text such as '2024-03-01T12:00', "
        f"got {value!r}"
    )


def as_duration(value: Any, argument: str) -> Duration:
    """Return a number as it is, and a timedelta or text such as "15min" as timedelta64."""
    duration: Any = None
    if _is_number(value):
        duration = _plain(value)
    elif isinstance(value, datetime.timedelta | np.timedelta64):
        duration = np.timedelta64(value)
    elif isinstance(value, str) and (match := re.fullmatch(r"(\d{1,12}) ?([A-Za-z]+)", value)):
        unit: Any = _UNITS.get(match[2])
        duration = np.timedelta64(int(match[1]), unit) if unit else None
    if duration is None or not duration >= duration * 0:
        raise PipelineError(
            f"{argument} takes a number, a timedelta or text such as '15min', none of them "
            f"negative, got {value!r}. The units are ns, us, ms, s, min, h, d, w, mo and y."
        )
    checked: Duration = duration
    return checked


def counts_months(duration: Duration) -> bool:
    """Whether it is a step of the calendar, which has no fixed length."""
    return isinstance(duration, np.timedelta64) and np.datetime_data(duration.dtype)[0] in "YM"


def require_same_kind(value: Any, argument: str, dtype: np.dtype[Any], column: str) -> None:
    """Raise unless a moment or a duration and its column are both times, or both numbers."""
    is_time = isinstance(value, np.datetime64 | np.timedelta64)
    if is_time and dtype.kind not in "mM":
        raise PipelineError(
            f"{argument} is the time {value}, but {column!r} holds {dtype} numbers. Give a "
            "number, or read the column as a Timestamp."
        )
    if not is_time and dtype.kind in "mM":
        raise PipelineError(
            f"{argument} is the number {value}, but {column!r} holds times. Give a time with its "
            "unit, as in '2024-03-01' for a moment or '6h' for a duration."
        )


def in_unit_of(moment: Any, argument: str, dtype: np.dtype[Any], column: str) -> Any:
    """Return the first value of `dtype` from a moment on. NumPy may wrap around in silence."""
    require_same_kind(moment, argument, dtype, column)
    if dtype.kind not in "mM":
        return moment
    if moment.dtype.kind == dtype.kind:
        with suppress(OverflowError):  # Newer releases raise it.
            own = moment.astype(dtype)
            if (back := own.astype(moment.dtype)) == moment:
                return own
            if np.promote_types(dtype, moment.dtype) != dtype:
                tick = np.ones((), dtype.str.replace("M8", "m8"))
                return own + tick if back < moment else own
    raise PipelineError(f"{argument} is {moment}, which the {dtype} of {column!r} cannot hold")


def ticks(times: NDArray[Any]) -> NDArray[np.int64]:
    """Return times as counts of their unit, over the same memory. NaT is the least integer."""
    return times.view(np.dtype(np.int64).newbyteorder(times.dtype.byteorder))


def _is_number(value: Any) -> bool:
    is_numeric = isinstance(value, int | float | np.integer | np.floating)
    return is_numeric and not isinstance(value, bool | np.timedelta64) and math.isfinite(value)


def _plain(number: Any) -> int | float:
    """NumPy compares a Python number in the precision of the column, as users expect."""
    plain: int | float = number.item() if isinstance(number, np.generic) else number
    return plain
