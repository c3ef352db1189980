"""Rows that arrive one by one, as columns."""

from collections.abc import Callable
from typing import Any

from feedline.core._internal.engine._collector import Collector


class RowBuffer:
    """Copies rows into columns as they arrive, so that their owner may fill its arrays again.

    `add(row)` takes a dict, and raises if it is not built like the rows before it.

    Args:
        convert: It copies a value that is not an array, a number, a list of numbers, text or bytes.
    """

    def __init__(self, convert: Callable[[Any], Any]):
        # The room doubles as it fills. One long row says nothing about those that follow it.
        self._collector = Collector(1, convert)
        self.add: Callable[[Any], object] = self._collector.add

    def __len__(self) -> int:
        return self._collector.count

    def columns(self) -> dict[str, Any]:
        """Return an array for each column whose values agree in dtype and shape, or else a list."""
        return dict(self._collector.columns())
