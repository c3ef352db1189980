from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema import TextColumn

class Lines:
    def __init__(self, rows: int, end: bytes, is_json: bool) -> None: ...
    def add_numbers(
        self, label: bytes, values: NDArray[Any], is_null: NDArray[np.bool_] | None = None
    ) -> None: ...
    def add_text(
        self,
        label: bytes,
        text: TextColumn,
        is_null: NDArray[np.bool_] | None = None,
        codes: NDArray[Any] | None = None,
        is_json: bool = False,
    ) -> None: ...
    def format(self, start: int, stop: int) -> tuple[NDArray[np.uint8], NDArray[np.int64]]: ...

def is_plain(text: TextColumn) -> bool: ...
def rows_starting_with(text: TextColumn, first_bytes: bytes) -> list[int]: ...
