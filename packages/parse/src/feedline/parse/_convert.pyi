from collections.abc import Iterable
from typing import Any

import numpy as np

class Gaps:
    def __init__(
        self, words: Iterable[bytes] = (), numbers: Iterable[float] = (), usual_words: bool = False
    ) -> None: ...

class Converter:
    dtype: np.dtype[Any]
    writes_text: bool

class BoolConverter(Converter):
    def __init__(self, gaps: Gaps, default: object = None) -> None: ...

class LabelConverter(Converter):
    def __init__(self, names: Iterable[bytes], gaps: Gaps, default: object = None) -> None: ...

class HashConverter(Converter):
    def __init__(self, buckets: int, gaps: Gaps, default: object) -> None: ...

class TextConverter(Converter):
    def __init__(self, gaps: Gaps, default: bytes | None = b"", raw: bool = False) -> None: ...
