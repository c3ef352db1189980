"""The feature of a column of image files, as far as the first ones show it."""

import io
import re
from collections.abc import Sequence

import numpy as np

from feedline.schema import Image

_DEEP_PNG = re.compile(rb"\x89PNG.{8}IHDR.{8}\x10(?P<colour>.)", re.DOTALL)
_PNG_GREYS = (b"\0", b"\4")
_TIFF_AND_PGM = (b"II*\0", b"MM\0*", b"P5")


def image_feature(files: Sequence[bytes], upright: bool = False) -> Image:
    """Return 8-bit RGB, unless all have 16 bits. Depth maps and scans would lose their values."""
    channels = set(map(_deep_channels, files))
    if not channels or 0 in channels:
        return Image(upright=upright)
    return Image((None, None, max(channels)), np.uint16, upright)


def _deep_channels(data: bytes) -> int:
    """Return 1 for 16 bits of grey, 3 for 16 bits of colour, and 0 for anything else."""
    if png := _DEEP_PNG.match(data):
        return 1 if png["colour"] in _PNG_GREYS else 3
    if not data.startswith(_TIFF_AND_PGM):
        return 0
    import PIL.Image

    try:
        with PIL.Image.open(io.BytesIO(data), formats=["TIFF", "PPM"]) as image:
            return int(image.mode.startswith("I"))
    except Exception:  # Decoding it will say what is wrong, and in which row.
        return 0
