"""One order for the keys of the dicts that user code gives."""

from typing import Any


class KeyOrder:
    """A chunk takes the order of its first row, and a tuple made of it would swap its values."""

    def __init__(self) -> None:
        self._first: dict[str, None] | None = None

    def applied(self, columns: Any) -> Any:
        """Return a dict of columns in the order of the first one, and anything else as it is."""
        if not isinstance(columns, dict):
            return columns
        if self._first is None:
            self._first = dict.fromkeys(columns)
        return self._first | columns if self._first.keys() == columns.keys() else columns
