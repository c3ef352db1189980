from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.parse._cells import Rows
from feedline.parse._convert import Converter
from feedline.schema.columns import Indices

def copy_lines(
    rows: Rows,
) -> tuple[NDArray[np.uint8], NDArray[np.uint32], NDArray[np.uint32], NDArray[np.bool_]]: ...
def convert_spans(
    converter: Converter,
    text: NDArray[np.uint8],
    starts: NDArray[np.uint32],
    ends: NDArray[np.uint32],
) -> NDArray[Any] | None: ...
def copy_spans(
    text: NDArray[np.uint8],
    starts: NDArray[np.uint32],
    ends: NDArray[np.uint32],
    are_strings: bool,
    gap: bytes,
) -> tuple[NDArray[np.uint8], Indices]: ...
