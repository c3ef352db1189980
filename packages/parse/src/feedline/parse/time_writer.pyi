from typing import Any

import numpy as np
from numpy.typing import NDArray

def format_times(
    times: NDArray[Any], is_utc: bool = False
) -> tuple[NDArray[np.uint8], NDArray[np.int64]] | None: ...
