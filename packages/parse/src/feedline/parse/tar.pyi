from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.schema.columns import Indices

class Contents(NamedTuple):
    data: NDArray[Any]
    offsets: Indices | None
    present: NDArray[np.bool_]

class SampleScanner:
    def __init__(self, largest: int = ...) -> None: ...
    def scan(self, data: bytes | memoryview, final: bool) -> tuple[Indices, int]: ...

def list_sample(data: bytes | memoryview) -> tuple[bytes, dict[bytes, bytes]]: ...
def read_samples(
    files: Sequence[bytes | memoryview],
    file_numbers: Indices,
    starts: Indices,
    stops: Indices,
    forms: Mapping[bytes, str],
) -> tuple[tuple[NDArray[np.uint8], Indices], dict[bytes, Contents], bool]: ...
