from typing import Any

from numpy.typing import NDArray
from typing_extensions import Buffer

from feedline.schema import DataError, SparseRows
from feedline.schema.columns import Indices

class RecordError(DataError):
    row: int
    problem: str

def find_records(data: Buffer, final: bool = True) -> tuple[Indices, int]: ...
def read_records(
    data: Buffer, starts: Indices
) -> tuple[NDArray[Any] | SparseRows, NDArray[Any] | None]: ...
