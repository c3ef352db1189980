from collections.abc import Callable
from typing import TypeVar

_R = TypeVar("_R")

def recycling(work: Callable[[], _R]) -> _R: ...
