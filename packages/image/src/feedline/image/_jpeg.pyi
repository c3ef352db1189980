import numpy as np
from numpy.typing import NDArray

MOST_PIXELS_IN_A_BYTE: int
is_used: bool

def turbo_version() -> str | None: ...
def jpeg_header(data: bytes, most_pixels: int) -> tuple[int, int, int, int, int] | None: ...
def decode_jpegs(
    files: list[bytes], most_pixels: int, as_colour: bool
) -> list[tuple[NDArray[np.uint8], int] | None]: ...
