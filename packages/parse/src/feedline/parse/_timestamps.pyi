from numpy.typing import DTypeLike

from feedline.parse._convert import Converter, Gaps

DIRECTIVES: str
UNIX_FORMATS: dict[str, int]

class TimestampConverter(Converter):
    def __init__(
        self,
        dtype: DTypeLike,
        format: str | None,
        gaps: Gaps,
        default: object = None,
        zoned: bool | None = None,
    ) -> None: ...
