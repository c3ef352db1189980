from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema.columns import Indices

BLOCK_WORDS: int

def select(words: NDArray[np.uint64], before: Indices, positions: Indices) -> Indices: ...
def rank(words: NDArray[np.uint64], before: Indices, places: Indices) -> Indices: ...
def place_rows(groups: Indices, first: int, free: Indices, rows: NDArray[Any]) -> None: ...
