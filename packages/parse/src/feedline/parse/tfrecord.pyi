from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.schema import DataError

class RecordError(DataError):
    record: int
    def __init__(self, message: str, record: int) -> None: ...

class Values(NamedTuple):
    data: NDArray[Any]
    offsets: NDArray[np.int64] | None
    counts: NDArray[np.int64]

def crc32c(data: bytes | memoryview) -> int: ...
def find_records(
    file: bytes | memoryview, final: bool = True, largest: int = ...
) -> tuple[NDArray[np.int64], int]: ...
def list_keys(file: bytes | memoryview, starts: NDArray[np.int64]) -> dict[str, str | None]: ...

class ExampleParser:
    def __init__(
        self,
        kinds: Mapping[str, Literal["bytes", "float", "int64"]],
        others: Iterable[str] | None = None,
    ) -> None: ...
    def parse(
        self,
        files: Sequence[bytes | memoryview],
        file_numbers: NDArray[np.int64],
        starts: NDArray[np.int64],
    ) -> dict[str, Values]: ...
