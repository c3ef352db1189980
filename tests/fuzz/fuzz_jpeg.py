"""JPEG files and their EXIF data against Pillow, through any crop and resize.

The first eight bytes choose the steps, and the rest are the file.
"""

import io

import numpy as np
import PIL.Image
import PIL.ImageOps
from fuzzing import attempt

from feedline.image import Compose, RandomCrop, RandomResizedCrop, _jpeg
from feedline.schema import DataError, Image

MOST_PIXELS = 1 << 18


def seed(mode, orientation, endian="<", **options):
    exif, file = PIL.Image.Exif(), io.BytesIO()
    exif[0x010F], exif[0x0112], exif.endian = "maker", orientation, endian
    pixels = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
    image = PIL.Image.fromarray(pixels).resize((70, 41)).convert(mode)
    image.save(file, "JPEG", exif=exif, quality=40, optimize=True, **options)
    return bytes([orientation * 3, 9, 1, 2, 3, 4, 5, 6]) + file.getvalue()


SEEDS = [seed("RGB", 1 + 3 * subsampling, subsampling=subsampling) for subsampling in range(3)]
SEEDS += [
    seed("L", 6, ">"),
    seed("RGB", 8, progressive=True),
    seed("RGB", 2, restart_marker_rows=1),
]


def by_pillow(file):
    with PIL.Image.open(io.BytesIO(file)) as image:
        return np.asarray(PIL.ImageOps.exif_transpose(image).convert("RGB"))


def check(data):
    options, file = data[:8].ljust(8, b"\0"), data[8:]
    _jpeg.jpeg_damage(file, SEEDS[0][8:])
    if _jpeg.jpeg_header(file, MOST_PIXELS) is None:
        return
    size, keys = (options[0] % 64 + 1, options[1] % 64 + 1), np.frombuffer(options, np.uint64)

    def after(step, image):
        return Compose([step]).apply({"image": [image]}, keys)["image"][0]

    crop = RandomCrop(size, pad_if_needed=True)
    whole = attempt(DataError, Image(upright=True).decode_example, file)
    cropped = attempt(DataError, after, crop, file)
    attempt(DataError, after, RandomResizedCrop((size[0] % 4 + 1, size[1] % 4 + 1)), file)
    if whole is None:
        return
    if (expected := attempt(Exception, by_pillow, file)) is not None:
        assert whole.shape == expected.shape
    assert np.abs(cropped.astype(int) - after(crop, whole)).max() <= 2
