"""The feature of points in time."""

import re
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from feedline.schema._features import Feature, Text
from feedline.schema.casting import cast
from feedline.schema.errors import DataError, excerpt


class Timestamp(Feature):
    """A point in time as datetime64, in UTC where the text gives an offset.

    Args:
        format: A `strptime` pattern. Without one, text is ISO 8601.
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
            value: Text, a date, a datetime or a datetime64. `None` and empty text give NaT.

        Raises:
            DataError: If it is no time, or is finer than `unit`.
        """
        nanoseconds = 0
        if isinstance(value, str | bytes):
            text = Text().encode_example(value).strip()
            value, nanoseconds = self._parse(text) if text else (None, 0)
        if value is None:
            return np.array("NaT", self.dtype)[()]
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC).replace(tzinfo=None)
        if not isinstance(value, date | np.datetime64):
            raise DataError(f"{excerpt(value)} is not a timestamp")
        moment = cast(np.array(np.datetime64(value)), self.dtype)[()]
        if nanoseconds and self.unit != "ns":
            raise DataError(f"{value} is followed by nanoseconds; declare Timestamp(unit='ns')")
        return moment + np.timedelta64(nanoseconds, "ns") if nanoseconds else moment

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
