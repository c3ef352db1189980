import numpy as np
from numpy.typing import NDArray

from feedline.schema.columns import Indices

def lay_end_to_end(edges: Indices, length: int, packs: Indices) -> tuple[Indices, Indices]: ...
def best_fit(sizes: Indices, order: Indices, length: int) -> Indices: ...
def copy_pieces(
    pieces: Indices,
    offsets: Indices,
    values: NDArray[np.uint8],
    row_starts: Indices,
    sizes: Indices,
    eos: bytes,
    padding: bytes,
    packs: NDArray[np.uint8],
) -> None: ...
def number_pieces(
    pieces: Indices, offsets: Indices, length: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...
