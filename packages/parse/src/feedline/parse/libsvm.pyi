from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.parse._cells import Rows
from feedline.schema.columns import Indices

class Outline(NamedTuple):
    highest_index: int
    has_zero: bool
    has_commas: bool
    has_qid: bool

class Lines(NamedTuple):
    values: NDArray[Any]
    indices: NDArray[Any]
    indptr: Indices
    labels: NDArray[np.float64]
    label_offsets: Indices
    qids: Indices
    has_qid: NDArray[np.bool_]

def outline(rows: Rows) -> tuple[NDArray[np.bool_], Outline]: ...
def read_lines(rows: Rows, base: int, width: int, dtype: DTypeLike) -> Lines: ...
