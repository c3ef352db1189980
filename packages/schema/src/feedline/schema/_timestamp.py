"""The feature of points in time."""

import re
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._base_feature import Feature
from feedline.schema._features import Text
from feedline.schema.casting import cast
from feedline.schema.errors import DataError, excerpt
from feedline.schema.gaps import is_null_type

_UNIX_UNITS = {"%s": "s", "%Q": "ms"}
_NANOSECONDS = {"D": 86400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_FIRST_SECOND, _END_SECOND = -62135596800, 253402300800  # The years 1 to 9999.
_DECIMAL = re.compile(r"([+-]?)([0-9]{1,20})(?:\.([0-9]{0,20}))?")
_DATE_FORMATS = {"%Y": r"[12]\d{3}", "%Y%m": r"(19|20)\d\d(0[1-9]|1[0-2])", "%Y%m%d": r"\d{8}"}
"""The whole numbers that are more often dates than times in the early 1970s."""


class Timestamp(Feature):
    """A point in time as datetime64, in UTC where the text gives an offset.

    Args:
        format: A `strptime` pattern, or `"%s"` for Unix seconds, or `"%Q"` for Unix milliseconds.
            Without one, text is ISO 8601, and a number in a file or a request is Unix seconds.
        unit: `"D"`, `"s"`, `"ms"`, `"us"` or `"ns"`.

    Example:
        >>> from feedline.schema import Timestamp
        >>> str(Timestamp("%d.%m.%Y", unit="D").encode_example("31.12.2020"))
        '2020-12-31'
    """

    _read_in_bulk = True

    def __init__(self, format: str | None = None, unit: str = "us"):
        if unit not in ("D", "s", "ms", "us", "ns"):
            raise ValueError(f"unit must be 'D', 's', 'ms', 'us' or 'ns', got {unit!r}")
        self.format, self.unit = format, unit
        self.dtype = np.dtype(f"datetime64[{unit}]")

    def encode_example(self, value: Any) -> Any:
        """Return a value as datetime64.

        Args:
            value: Text, a date, a datetime or a datetime64. A null and empty text give NaT.

        Raises:
            DataError: If it is no time, or is finer than `unit`.
        """
        nanoseconds = 0
        if self.format and isinstance(value, int | float | np.integer | np.floating):
            value = _digits(value) if value == value else None
        if isinstance(value, str | bytes):
            text = Text().encode_example(value).strip()
            is_basic_iso = len(text) == 8 and text.isdigit() and not self.format
            if self._unix_unit and _DECIMAL.fullmatch(text) and not is_basic_iso:
                return self._from_digits(text)
            value, nanoseconds = self._parse(text) if text else (None, 0)
        if is_null_type(type(value)):
            return np.array("NaT", self.dtype)[()]
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC).replace(tzinfo=None)
        if not isinstance(value, date | np.datetime64):
            raise DataError(f"{excerpt(value)} is not a timestamp")
        nanoseconds += getattr(value, "nanosecond", 0)  # pandas
        moment = cast(np.array(np.datetime64(value)), self.dtype)[()]
        if nanoseconds and self.unit != "ns":
            raise DataError(f"{value} is followed by nanoseconds; declare {self._in_unit('ns')}")
        return moment + np.timedelta64(nanoseconds, "ns") if nanoseconds else moment

    def from_numbers(self, numbers: NDArray[Any]) -> NDArray[np.datetime64]:
        """Return the times that numbers in a file or a request stand for. NaN gives NaT.

        Args:
            numbers: Unix times; or with a format such as `"%Y%m%d"`, the digits of dates.

        Raises:
            DataError: If one is no time, is finer than `unit`, or may well be meant as a date.
        """
        times = np.full(len(numbers), "NaT", self.dtype)
        is_usual = np.zeros(len(numbers), bool)
        if (unit := self._unix_unit) and self.unit != "D":
            per_second = _NANOSECONDS["s"] // _NANOSECONDS[unit]
            # From 1973 to 2255, a number is like no date, and its time fits every unit.
            is_usual = (numbers >= 10**8 * per_second) & (numbers < 9 * 10**9 * per_second)
            step = max(_NANOSECONDS[self.unit] // _NANOSECONDS[unit], 1)
            is_usual[is_usual] = numbers[is_usual] % step == 0
            times[is_usual] = numbers[is_usual].astype(np.int64).view(f"M8[{unit}]")
        others = ~is_usual & (numbers == numbers)
        distinct, places = np.unique(numbers[others], return_inverse=True)
        convert = self._from_digits if unit else self.encode_example
        times[others] = np.array([convert(_digits(n)) for n in distinct], self.dtype)[places]
        return times

    @property
    def _unix_unit(self) -> str | None:
        return _UNIX_UNITS.get(self.format or "%s")

    def _from_digits(self, text: str) -> np.datetime64:
        """Read a Unix time, with no rounding."""
        for format, pattern in () if self.format else _DATE_FORMATS.items():
            if re.fullmatch(pattern, text):
                raise DataError(
                    f"{text} may be a date or Unix seconds. Declare Timestamp({format!r}) or "
                    "Timestamp('%s')"
                )
        if not (match := _DECIMAL.fullmatch(text)):
            raise DataError(f"{excerpt(text)} is not a Unix time")
        sign, whole, fraction = match.groups("")
        scaled = int(sign + whole + fraction) * _NANOSECONDS[self._unix_unit or "s"]
        nanoseconds, rest = divmod(scaled, 10 ** len(fraction))
        if not _FIRST_SECOND <= nanoseconds // 10**9 < _END_SECOND:
            is_milliseconds = self.format != "%Q" and abs(nanoseconds) < _END_SECOND * 10**12
            fix = ". If it counts milliseconds, declare Timestamp('%Q')" if is_milliseconds else ""
            raise DataError(f"the Unix time {text} is outside the years 1 to 9999{fix}")
        exact = [unit for unit, size in _NANOSECONDS.items() if not rest and not nanoseconds % size]
        if self.unit not in exact:
            fix = f"; declare {self._in_unit('us' if 'us' in exact else 'ns')}" if exact else ""
            raise DataError(f"the Unix time {text} is finer than the unit {self.unit!r}{fix}")
        if abs(ticks := nanoseconds // _NANOSECONDS[self.unit]) >= 2**63:
            raise DataError(f"the Unix time {text} does not fit {self.dtype}")
        moment: np.datetime64 = np.int64(ticks).view(self.dtype)
        return moment

    def _in_unit(self, unit: str) -> str:
        format = f"{self.format!r}, " if self.format else ""
        return f"Timestamp({format}unit={unit!r})"

    def _parse(self, text: str) -> tuple[Any, int]:
        """The time that `text` names, and the nanoseconds that Python's datetime leaves out."""
        try:
            if self.format:
                return datetime.strptime(text, self.format), 0
            finer = re.search(r"[.,]\d{6}(\d{1,3})", text)
            return datetime.fromisoformat(text), int(finer[1].ljust(3, "0")) if finer else 0
        except ValueError:
            expected = f"the format {self.format!r}" if self.format else "ISO 8601"
            raise DataError(f"{excerpt(text)} is not a timestamp in {expected}") from None

    def arguments(self) -> dict[str, Any]:
        return {"format": self.format, "unit": self.unit}


def _digits(number: Any) -> str:
    if isinstance(number, float | np.floating):
        return np.format_float_positional(number, trim="-")
    return str(number)
