from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

def pad_numbers(
    batches: list[Any], shape: list[int] | None, filler_for: Callable[[np.dtype[Any]], bytes]
) -> list[NDArray[Any] | None]: ...
