"""An image file whose size is known, and whose pixels are decoded once the steps are planned."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.image import codecs
from feedline.image._damage import JPEG_START, check_data
from feedline.image._jpeg import jpeg_header
from feedline.image._pixels import MOST_PIXELS, may_turn, opened, orientation_of, with_channels
from feedline.image._png import png_header
from feedline.schema import DataError, Image

_PNG_START = b"\x89PNG"
_FEW_PIXELS = 1 << 14
_ON_ITS_SIDE = 5
"""EXIF's orientations from this one on swap height and width."""


@dataclass(slots=True)
class ImageFile:
    data: bytes
    feature: Image
    shape: tuple[int, int, int]
    """That of the upright image."""
    orientation: int
    is_native: bool
    """Whether libjpeg-turbo can decode regions of it."""
    colour_stretch: int
    """How many times coarser its colour is stored along one axis than along the other: 2 for
    4:2:2. At a reduced scale, such colour stays that much coarser than the pixels."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.feature.dtype

    def decode(self, reduction: int) -> tuple[NDArray[Any], int, int]:
        """Return all its pixels, with their orientation and the factor by which they are smaller.

        Only a JPEG file is decoded at 1 / `reduction` of its size.
        """
        height, width, channels = self.shape
        pixels, orientation = self._reduced_jpeg(reduction), self.orientation
        if pixels is None:
            pixels, orientation, reduction = codecs.decode(self.feature, self.data), 1, 1
        if orientation >= _ON_ITS_SIDE:
            height, width = width, height
        if pixels.shape != (-(-height // reduction), -(-width // reduction), channels):
            raise DataError("the image is damaged: its headers disagree about its size")
        return np.ascontiguousarray(pixels, self.dtype), orientation, reduction

    def _reduced_jpeg(self, reduction: int) -> NDArray[Any] | None:
        if self.dtype != np.uint8 or not self.data.startswith(JPEG_START):
            return None
        with opened(self.data) as image:
            check_data(image, self.data)
            if reduction > 1:
                image.draft(None, (image.width // reduction, image.height // reduction))
            pixels = np.atleast_3d(image if image.mode in ("L", "RGB") else image.convert("RGB"))
        return with_channels(pixels, self.shape[2])


def open_file(feature: Image, data: bytes) -> ImageFile | NDArray[Any]:
    """Return the file with what its header says, or its pixels if only they tell its shape."""
    channels, is_jpeg = feature.shape[2], data.startswith(JPEG_START)
    if (header := jpeg_header(data, MOST_PIXELS)) and (header[3] or not feature.upright):
        height, width, own, orientation, stretch = header
        channels = channels or own
        is_native = feature.dtype == np.uint8 and channels in (own, 3)
    elif channels is None:
        return np.ascontiguousarray(codecs.decode(feature, data))
    elif (png := png_header(data, MOST_PIXELS)) and not (feature.upright and may_turn(data)):
        (height, width, _), orientation, stretch, is_native = png, 1, 1, False
    else:
        with opened(data) as image:
            # Pillow turns a TIFF file by itself, and may have to decode others to find their tag.
            if image.format == "TIFF" or (not is_jpeg and feature.upright and may_turn(data)):
                return np.ascontiguousarray(codecs.decode(feature, data))
            (width, height), is_native = image.size, False
            orientation = orientation_of(image) if is_jpeg and feature.upright else 1
            stretch = _colour_stretch(image) if is_jpeg else 1
    if not feature.upright:
        orientation = 1
    if orientation >= _ON_ITS_SIDE:
        height, width = width, height
    codecs.check_size(feature, height, width)
    return ImageFile(data, feature, (height, width, channels), orientation, is_native, stretch)


def decode_small_files(images: list[ImageFile | NDArray[Any]]) -> None:
    """Replace small PNG files by their pixels, since that is far quicker for many at once."""
    small = {
        row: each
        for row, each in enumerate(images)
        if isinstance(each, ImageFile)
        and each.data.startswith(_PNG_START)
        and each.shape[0] * each.shape[1] <= _FEW_PIXELS
    }
    for feature, group in groupby(small, lambda row: small[row].feature):
        rows = list(group)
        with suppress(DataError):  # They are later decoded one by one, which finds the bad row.
            decoded = codecs.decode_all(feature, [small[row].data for row in rows])
            for row, pixels in zip(rows, decoded, strict=True):
                images[row] = np.ascontiguousarray(pixels)


def _colour_stretch(jpeg: Any) -> int:
    across, down = (max([1, *(layer[axis] for layer in jpeg.layer)]) for axis in (1, 2))
    return int(max(across, down) // min(across, down))
