from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

DTYPES: tuple[np.dtype[Any], ...]

def stack_columns(
    columns: Sequence[tuple[NDArray[Any], NDArray[np.uint8] | None, int, Any, NDArray[Any] | None]],
    dtype: DTypeLike,
) -> NDArray[Any]: ...
