"""Noticing the damage that Pillow decodes without an error.

It paints over whatever is lost or out of step in a JPEG file. Of a PNG file, it may stop reading
before it comes to any checksum of the pixels.
"""

import io
from functools import cache
from typing import Any

from feedline.image._jpeg import MOST_PIXELS_IN_A_BYTE, jpeg_damage
from feedline.image._png import has_right_crcs
from feedline.schema.errors import DataError

JPEG_START, _SCAN, _END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_NO_END = 1
_PROBLEMS = (
    None,
    None,  # It lacks only its end marker.
    "its data holds fewer pixels",
    "its data holds more pixels",
    "zeros have replaced some of its data",
    "its data holds a code that cannot be there",
    "its restart markers are out of order",
    "it lacks a scan",
    "it lacks a Huffman table",
)


def with_end(data: bytes) -> bytes:
    """Add the end marker to a JPEG file that lacks nothing else, or Pillow would refuse it."""
    if not data.startswith(JPEG_START) or data.find(_SCAN, max(data.rfind(_END), 0)) < 0:
        return data
    return data + _END if jpeg_damage(data, _usual_tables()) == _NO_END else data


def check_length(image: Any, data: bytes) -> None:
    """Refuse a JPEG file that is far too short, before memory is claimed for its pixels."""
    if image.width * image.height > MOST_PIXELS_IN_A_BYTE * len(data):
        _check_jpeg(image, data)


def check_data(image: Any, data: bytes) -> None:
    """Refuse the file `data`, which Pillow has opened as `image`, if it is damaged."""
    if image.format == "PNG" and not has_right_crcs(data):
        raise DataError("the image is cut off or damaged: its pixels fail their CRC check")
    _check_jpeg(image, data)


def _check_jpeg(image: Any, data: bytes) -> None:
    if data.startswith(JPEG_START) and (problem := _PROBLEMS[jpeg_damage(data, _usual_tables())]):
        raise DataError(
            f"the image is cut off or damaged: its header says that it is {image.height} high and "
            f"{image.width} wide, but {problem}"
        )


@cache
def _usual_tables() -> bytes:
    """Return a file with the standard's Huffman tables, which the frames of webcams leave out."""
    from PIL import Image

    Image.new("RGB", (1, 1)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()
