import numpy as np
from numpy.typing import NDArray

from feedline.schema.columns import Indices

def decimals(numbers: NDArray[np.uint64], is_signed: bool) -> tuple[NDArray[np.uint8], Indices]: ...
def prefixed(
    prefix: bytes, columns: list[tuple[NDArray[np.uint8], Indices]]
) -> tuple[NDArray[np.uint8], Indices]: ...
