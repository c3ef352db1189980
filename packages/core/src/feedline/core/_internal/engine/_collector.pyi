from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema.columns import Indices

class StructureError(Exception): ...

class Collector:
    count: int
    nbytes: int
    def __init__(
        self,
        capacity: int,
        convert: Callable[[Any], Any],
        digests: NDArray[np.uint64] | None = None,
    ) -> None: ...
    def add(self, value: Any) -> int: ...
    def columns(self, count: int = -1) -> Any: ...
    def add_from(self, rows: Iterator[Any]) -> bool: ...
    def add_all_results(
        self,
        function: Callable[..., Any],
        columns: tuple[Any, ...],
        progress: Indices,
        counts: Indices,
        check: Callable[[Any], Iterable[Any]],
    ) -> None: ...
    def add_results(
        self, function: Callable[..., Any], columns: tuple[Any, ...], progress: Indices
    ) -> None: ...
