from numpy.typing import DTypeLike

from feedline.parse._convert import Converter, Gaps
from feedline.parse._dialect import Dialect

class Marks:
    def __init__(self, dialect: Dialect) -> None: ...

class NumberConverter(Converter):
    def __init__(
        self,
        declared: DTypeLike,
        dtype: DTypeLike,
        marks: Marks,
        gaps: Gaps,
        default: object = None,
        limits: tuple[int, int] | None = None,
        guessed: bool = False,
        keeps_codes: bool = False,
        truths: bool = False,
    ) -> None: ...
