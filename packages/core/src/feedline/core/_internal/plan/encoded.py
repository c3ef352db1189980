"""Values that pass through stages as their source stores them, on their way to being decoded."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.core._internal.plan.chunk import size_in_bytes
from feedline.core._internal.plan.source import Source
from feedline.schema import Column, Feature


@dataclass(slots=True, eq=False)
class Encoded:
    """One value as its source stores it, for a `Transform` that decodes it itself.

    Args:
        data: The stored value, such as the bytes of an image file.
        feature: Its `decode_example` gives the value that other stages would get.
        source: The source that it comes from.
        row: The number of its row in that source.
    """

    data: Any
    feature: Feature
    source: Source
    row: int

    @property
    def place(self) -> str:
        """What messages call its row, such as the name of its file."""
        return self.source.place(self.row)

    @property
    def nbytes(self) -> int:
        """Roughly the memory that it holds."""
        return size_in_bytes(self.data)


def holds_encoded(column: Column) -> bool:
    """Such a column says nothing of its feature, and cannot be held to it."""
    if not isinstance(column, np.ndarray) or column.dtype != object or not column.size:
        return False
    return isinstance(column.flat[0], Encoded)
