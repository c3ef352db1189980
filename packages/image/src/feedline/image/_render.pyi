from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.image._inputs import Images
from feedline.image._plan import PackedPass

lanes: int

def render(
    images: Images,
    passes: Sequence[PackedPass],
    reductions: NDArray[np.int64],
    normalization: NDArray[np.float32] | None,
    channels_first: bool,
    out: NDArray[Any],
    offsets: NDArray[np.int64],
) -> None: ...
