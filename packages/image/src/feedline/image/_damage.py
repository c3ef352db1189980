"""Noticing the damage that Pillow decodes without an error.

Where the data of a JPEG file ends before its pixels do, but an end marker follows, Pillow paints
the rest grey. Of a PNG file, it may stop reading before it comes to any checksum of the pixels.
"""

import io
import random
import re
from typing import Any

from feedline.image._jpeg import MOST_PIXELS_IN_A_BYTE
from feedline.image._png import has_right_crcs
from feedline.schema.errors import DataError

JPEG_START = b"\xff\xd8"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
"""Any but a restart marker, which belongs to the data of a scan."""
_START_OF_SCAN = 0xDA
_ARITHMETIC_FRAMES = (0xC9, 0xCA, 0xCB)
_NOISE = b"".join(
    random.Random(restart).randbytes(512).replace(b"\xff", b"") + bytes([0xFF, restart])
    for restart in range(0xD0, 0xD8)
)
"""More data for a scan, with each of the restart markers that the decoder may be waiting for."""


def check_length(image: Any, data: bytes) -> None:
    """Refuse a JPEG file that is far too short, before memory is claimed for its pixels."""
    is_dense = image.width * image.height > MOST_PIXELS_IN_A_BYTE * len(data)
    if is_dense and data.startswith(JPEG_START) and _end_of_scan(data):
        raise _too_short(image.size)


def load_checked(image: Any, data: bytes) -> None:
    """Decode Pillow's image of the file `data`, or refuse it."""
    if image.format == "PNG" and not has_right_crcs(data):
        raise DataError("the image is cut off or damaged: its pixels fail their CRC check")
    image.load()
    if data.startswith(JPEG_START):
        _check_filled(image, data)


def _check_filled(image: Any, data: bytes) -> None:
    """A whole file may end in grey too. Only a short one changes if more data follows its scan."""
    from PIL import Image

    last = image.getpixel((image.width - 1, image.height - 1))
    values = last if isinstance(last, tuple) else (last,)
    if not set(values) <= {127, 128} or not (end := _end_of_scan(data)):
        return
    thumbnails = []
    for file in (data, data[:end] + _NOISE + data[end:]):
        with Image.open(io.BytesIO(file), formats=["JPEG"]) as again:
            size = again.size
            again.draft(None, (1, 1))
            thumbnails.append(again.tobytes())
    if thumbnails[0] != thumbnails[1]:
        raise _too_short(size)


def _end_of_scan(data: bytes) -> int | None:
    """Return where the first scan ends, or `None` if its coding allows it to end early."""
    at, kind = 2, 0
    while marker := _MARKER.search(data, at):
        if kind == _START_OF_SCAN:
            return len(data[: marker.start()].rstrip(b"\xff"))  # Markers may be padded.
        if (kind := data[marker.end() - 1]) in _ARITHMETIC_FRAMES:
            return None
        at = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    return len(data)


def _too_short(size: tuple[int, int]) -> DataError:
    return DataError(
        f"the image is cut off or damaged: its header says that it is {size[1]} high and "
        f"{size[0]} wide, but its data holds fewer pixels"
    )
