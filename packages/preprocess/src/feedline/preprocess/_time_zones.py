"""When a time zone's clocks change, as a table that a kernel can search."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from feedline.schema.errors import excerpt

_DAY = 86400
_PERIOD = 1 << 25
"""Changes are found for this many seconds at once, which is a little over a year."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_PERIOD, _LAST_PERIOD = -1851, 7550
"""Those that lie within the years 1 to 9999, which Python can convert."""
_IN_UTC = np.zeros((2, 1), np.int64)
_NAT = np.iinfo(np.int64).min


def checked_zone(name: str | None) -> str | None:
    if name is None:
        return None
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    name = name.key if isinstance(name, ZoneInfo) else name
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError, TypeError, ValueError):
        raise ValueError(
            f"the time zone {excerpt(name)} is unknown. Give a name such as 'America/New_York'. "
            "If this system has no database of time zones, install the package tzdata."
        ) from None
    return name


def offset_changes(zone: str | None, seconds: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return rising Unix times, above the offset from UTC that holds from each one on.

    They cover all of `seconds`.
    """
    if zone is None or not len(present := seconds[seconds != _NAT]):
        return _IN_UTC
    first, last = int(present.min()) // _PERIOD, int(present.max()) // _PERIOD
    # A placeholder such as the year 9999 must not cost all the years before it.
    periods = (
        range(first, last + 1) if last - first < 32 else np.unique(present // _PERIOD).tolist()
    )
    known = sorted({min(max(period, _FIRST_PERIOD), _LAST_PERIOD) for period in periods})
    return np.concatenate([_changes_in(zone, period) for period in known], axis=1)


@lru_cache(maxsize=1 << 14)
def _changes_in(name: str, period: int) -> NDArray[np.int64]:
    """zoneinfo does not list a zone's changes, so look once a day, and bisect where one fell."""
    from zoneinfo import ZoneInfo

    zone = ZoneInfo(name)

    def offset_at(second: int) -> int:
        offset = (_EPOCH + timedelta(seconds=second)).astimezone(zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    start, stop = period * _PERIOD, (period + 1) * _PERIOD
    times, offsets = [start], [offset_at(start)]
    for first in range(start, stop, _DAY):
        day = range(first, min(first + _DAY, stop))
        if (offset := offset_at(day[-1])) != offsets[-1]:
            times.append(day[bisect_left(day, True, key=lambda s: offset_at(s) != offsets[-1])])
            offsets.append(offset)
    return np.array([times, offsets], np.int64)
