from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from feedline.parse._cells import Tile
from feedline.parse._convert import Gaps
from feedline.parse._numbers import Marks

class Kind(IntEnum):
    GAP = 0
    INTEGER = 1
    REAL = 2
    BOOL = 3
    LOCAL_TIME = 4
    ZONED_TIME = 5
    TEXT = 6
    CODE = 7
    PAST_INT32 = 8
    PAST_FLOAT32 = 9
    PAST_DOUBLES = 10
    PAST_INT64 = 11
    NANOSECONDS = 12
    PUNCTUATED = 13
    GROUPED = 14
    PADDED = 15
    KINDS = 16

class Surveyor:
    def __init__(self, marks: Marks, gaps: Gaps, narrow: bool) -> None: ...
    def survey(
        self, tile: Tile, fields: NDArray[np.int32]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64], NDArray[np.uint8]]: ...
