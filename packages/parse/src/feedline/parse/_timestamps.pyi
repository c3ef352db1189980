from numpy.typing import DTypeLike

from feedline.parse._convert import Converter, Gaps

DIRECTIVES: str

class TimestampConverter(Converter):
    def __init__(
        self, dtype: DTypeLike, format: str | None, gaps: Gaps, default: object = None
    ) -> None: ...
