from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Bytes: TypeAlias = NDArray[np.uint8]
_Numbers: TypeAlias = NDArray[np.int64]

TIME_PARTS: tuple[str, ...]

def number_keys(values: NDArray[Any]) -> tuple[_Bytes, _Numbers]: ...
def split_tags(
    data: _Bytes, offsets: _Numbers, separator: bytes
) -> tuple[_Bytes, _Numbers, _Numbers]: ...
def find_buckets(
    values: NDArray[np.float64], edges: NDArray[np.float64], out: _Numbers
) -> None: ...
def time_parts(seconds: _Numbers, changes: _Numbers, wanted: bytes, out: _Numbers) -> None: ...
def sparse_rows(
    columns: list[tuple[NDArray[Any], _Numbers | None, int]], rows: int
) -> tuple[NDArray[np.float32], _Numbers, _Numbers]: ...
