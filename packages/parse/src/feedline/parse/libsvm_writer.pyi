from typing import Any

from numpy.typing import NDArray

from feedline.schema.columns import Indices

def write_lines(
    labels: NDArray[Any],
    label_offsets: Indices,
    qids: NDArray[Any] | None,
    indices: Indices,
    values: NDArray[Any],
    indptr: Indices,
) -> bytes: ...
