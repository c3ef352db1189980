from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema._spans import Indices

class LoadedRows:
    def __init__(
        self,
        data: NDArray[np.uint8],
        offsets: Indices,
        load: Callable[[bytes], Any],
        load_exactly: Callable[[bytes], Any],
    ) -> None: ...
    def __len__(self) -> int: ...
    def __getitem__(self, row: int) -> Any: ...
