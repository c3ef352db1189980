from typing import Any

import numpy as np
from numpy.typing import NDArray

COLUMNS_AT_ONCE: int
KINDS: dict[np.dtype[Any], int]

def add_moments(
    matrices: list[NDArray[Any]],
    log: bool,
    moments: NDArray[np.float64],
    groups: NDArray[np.int64] | None,
) -> None: ...
def scale(
    values: NDArray[Any],
    log: bool,
    terms: NDArray[np.float64],
    groups: NDArray[np.int64] | None,
    gap: float,
    out: NDArray[np.float32],
) -> bool: ...
