from typing_extensions import Buffer

from feedline.parse._dialect import Dialect
from feedline.schema.columns import Indices

def measure_rows(
    text: Buffer, dialect: Dialect, starts: Indices, most_cells: int
) -> tuple[list[int], list[int], int]: ...
def find_quoted_line(text: Buffer, dialect: Dialect, start: int) -> int: ...
