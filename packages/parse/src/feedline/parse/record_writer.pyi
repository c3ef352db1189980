from typing import Any

from numpy.typing import NDArray

from feedline.schema.columns import Indices

def write_records(
    values: NDArray[Any],
    rows: int,
    width: int,
    keys: Indices | None = None,
    offsets: Indices | None = None,
    labels: NDArray[Any] | None = None,
) -> bytes: ...
