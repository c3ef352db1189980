"""PNG files against Pillow, and pixels that are written and read again.

Checksums would stop most damage at the door, so two inputs in three describe a file instead.
"""

import io
import struct
import zlib

import numpy as np
import PIL.Image
from fuzzing import attempt

from feedline.image._png import decode_pngs, encode_png, has_right_crcs, png_header

MOST_PIXELS = 1 << 20
CHANNELS = {0: 1, 4: 2, 2: 3, 6: 4}


def chunk(body):
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def described(data):
    """Five bytes choose the size, type and chunks. The rest, repeated, are the filtered lines."""
    width, height, kind, cut, extra = data[:5].ljust(5, b"\1")
    depth, colour_type = (8, 16)[kind & 1], list(CHANNELS)[kind >> 1 & 3]
    size = 1 + width * CHANNELS[colour_type] * depth // 8
    lines = np.resize(np.frombuffer(data[5:], np.uint8), (height, size))
    lines[:, 0] %= 5 + (kind >> 7)
    stream = zlib.compress(lines.tobytes(), 0)
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    bodies = [header, b"IDAT" + stream[:cut], b"IDAT" + stream[cut:], b"IEND"]
    if extra & 4:
        bodies.insert(extra % 4, (b"tEXtk\0v", b"IDAT", b"tRNS" + bytes(6), header)[extra >> 3 & 3])
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, bodies))


SEEDS = [bytes([0, 5, 7, kind, 9, 0, *range(251)]) for kind in range(8)]
SEEDS += [b"\0\xff\x40\7\0\5" + bytes(range(7)), *(b"\1" + seed[1:] for seed in SEEDS[:2])]
SEEDS += [b"\2" + described(seed[1:]) for seed in SEEDS[:8:3]]
SEEDS += [b"\2" + encode_png(np.arange(60, dtype=np.uint8).reshape(4, 5, 3))]


def by_pillow(file):
    with PIL.Image.open(io.BytesIO(file)) as image:
        return np.atleast_3d(image)


def check(data):
    options, rest = sum(data[:1]) % 3, data[1:]
    file = rest if options == 2 else described(rest)
    (found,), header = decode_pngs([file], MOST_PIXELS), png_header(file, MOST_PIXELS)
    assert has_right_crcs(file) or options == 2
    if found is None:
        return
    assert header[:2] == found.shape[:2]
    if options == 1:
        file = encode_png(found[::-1], len(data) % 2)
        (found,), written = decode_pngs([file], MOST_PIXELS), found[::-1]
        assert (found.dtype, found.tobytes()) == (written.dtype, written.tobytes())
    if (expected := attempt(Exception, by_pillow, file)) is None:
        assert options != 1
        return
    if (
        found.dtype != expected.dtype
    ):  # Pillow keeps the high byte of 16-bit colour, as RGB or RGBA.
        found = (found >> 8)[..., [0, 0, 0, 1] if found.shape[2] == 2 else slice(None)]
    assert np.array_equal(found, expected)
