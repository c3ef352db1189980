from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.parse._cells import Tile
from feedline.parse._convert import Converter

class Job:
    def __init__(self, converter: Converter, places: list[tuple[int, int, int, int]]) -> None: ...

class Filler:
    problems: NDArray[np.uint8]
    fields: NDArray[np.int32]
    def __init__(self, tile: Tile, jobs: list[Job], arrays: list[NDArray[Any]]) -> None: ...
    def run(self, past_problems: bool) -> bool: ...
    def take_text(self) -> dict[int, NDArray[np.uint8]]: ...
