from collections.abc import Sequence
from typing import Any, TypeVar

from numpy.typing import NDArray

from feedline.schema._spans import Indices

_Data = TypeVar("_Data")

def split_rows(column: _Data, offsets: Indices | Sequence[int]) -> list[_Data]: ...
def join_arrays(rows: list[Any]) -> tuple[NDArray[Any], Indices] | None: ...
def join_numbers(rows: list[Any]) -> NDArray[Any] | None: ...
