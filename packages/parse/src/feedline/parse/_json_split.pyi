from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from feedline.schema.columns import Indices

ABSENT: int
NULL_: int
FALSE: int
TRUE: int
INTEGER: int
REAL: int
STRING: int
ARRAY: int
OBJECT: int
LONG: int
SURROGATE: int
MOST_DEPTH: int

class Keys:
    def __init__(self, names: Iterable[str]) -> None: ...
    def __len__(self) -> int: ...

class ObjectSplitter:
    def __init__(self, keys: Keys, text: NDArray[np.uint8]) -> None: ...
    @property
    def others(self) -> dict[str, int]: ...
    def split(
        self, starts: NDArray[np.uint32], ends: NDArray[np.uint32], are_lines: bool
    ) -> tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.uint16], NDArray[np.bool_]]: ...

def kinds_by_key(kinds: NDArray[np.uint16]) -> list[int]: ...
def split_arrays(
    text: NDArray[np.uint8], starts: NDArray[np.uint32], ends: NDArray[np.uint32]
) -> tuple[NDArray[np.uint32], NDArray[np.uint32], NDArray[np.uint16], Indices]: ...
