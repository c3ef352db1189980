from collections.abc import Callable
from typing import Any, Generic, TypeVar

from numpy.typing import ArrayLike

from feedline.schema._spans import Indices

_Data = TypeVar("_Data")

class Locator:
    def find(self, rows: Indices) -> tuple[Indices, Indices]: ...
    def __init__(self, lengths: ArrayLike) -> None: ...

class Gatherer(Generic[_Data]):
    def __init__(
        self,
        parts: list[_Data],
        by_part: Callable[[list[Any], Indices, Indices, bool], Any] | None = None,
    ) -> None: ...
    def take(self, which: Indices, indices: Indices) -> _Data: ...
    def take_joined(self, locator: Locator, indices: Indices) -> _Data: ...

def gather(column: _Data, indices: Indices) -> _Data: ...
