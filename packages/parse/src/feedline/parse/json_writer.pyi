from typing import Any

import numpy as np
from numpy.typing import NDArray

def format_members(
    members: list[tuple[bytes, NDArray[Any], NDArray[Any] | None, NDArray[Any], bool]],
    end: bytes,
    rows: int,
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]: ...
