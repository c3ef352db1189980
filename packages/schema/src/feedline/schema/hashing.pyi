from typing import Any

import numpy as np
from numpy.typing import NDArray

HASH_CELLS: object

def hash_spans(
    data: NDArray[np.uint8], offsets: NDArray[np.int64], buckets: int
) -> NDArray[np.int64]: ...
def hash_rows(
    columns: list[Any], buckets: int, prefix: bytes = b"", with_sizes: bool = False
) -> NDArray[np.int64]: ...
def hash_blocks(
    data: NDArray[np.uint8] | bytes | bytearray | memoryview,
    block_size: int,
    numbers: NDArray[np.int64],
) -> NDArray[np.uint64]: ...
