from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

def pad_numbers(
    batches: list[Any],
    shape: list[int] | None,
    filler_for: Callable[[np.dtype[Any]], bytes],
    pads_left: bool,
    truncate: str | None,
) -> list[NDArray[Any] | None]: ...
def item_masks(
    offsets: list[NDArray[Any]], widths: list[int], pads_left: bool
) -> list[NDArray[np.bool_]]: ...
