from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._spans import Indices

_Flat = tuple[NDArray[np.uint8], Indices]

def flatten_views(buffers: list[Any], first: int, count: int) -> _Flat: ...
def flatten_integers(integers: NDArray[Any]) -> _Flat: ...
