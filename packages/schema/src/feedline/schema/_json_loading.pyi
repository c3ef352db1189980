from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._spans import Indices

def load_spans(
    data: NDArray[np.uint8],
    offsets: Indices,
    load: Callable[[bytes], Any],
    load_exactly: Callable[[bytes], Any],
) -> list[Any]: ...
