from collections.abc import Sequence
from enum import IntEnum

from typing_extensions import Buffer

from feedline.parse._dialect import Dialect
from feedline.schema.columns import Indices

class Problem(IntEnum):
    NONE = 0
    FIELD_COUNT = 1
    AFTER_QUOTE = 2
    WRONG_TYPE = 3
    GAP = 4
    OUT_OF_RANGE = 5
    INEXACT = 6
    LEADING_ZERO = 7
    NOT_UTF8 = 8
    NO_MEMORY = 9
    MERGED_LINES = 10
    GROUPED = 11
    MIXED_ZONES = 12

class Rows:
    def __init__(
        self,
        buffers: Sequence[Buffer],
        starts: Indices,
        stops: Indices,
        which: Indices | None = None,
        limit: int = ...,
    ) -> None: ...
    def __len__(self) -> int: ...

class Tile:
    def __init__(self, rows: Rows, dialect: Dialect, width: int, filled_width: int) -> None: ...
