from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema.columns import Indices

def mark_breaks(
    ticks: Indices, is_break: NDArray[np.uint8], previous: int, step: int, slack: int
) -> tuple[int, int, int, int]: ...
def cover(starts: Indices, offsets: Indices, span: int) -> Indices: ...

class SpanCopier:
    def __init__(self, arrays: list[Any]) -> None: ...
    @staticmethod
    def accepts(arrays: list[Any]) -> bool: ...
    def take(
        self, which: Indices, offsets: Indices, shift: int, length: int | None
    ) -> NDArray[Any]: ...
