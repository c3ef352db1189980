from typing_extensions import Buffer

from feedline.parse._dialect import Dialect
from feedline.schema.columns import Indices

MAX_ROW_BYTES: int

def find_rows(
    text: Buffer, dialect: Dialect, start: int, stop: int, final: bool = True, limit: int = ...
) -> tuple[Indices, int]: ...
def count_lines(text: Buffer) -> int: ...
