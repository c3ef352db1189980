"""Between the files of images and their pixels. The `Image` feature calls these functions."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.image import _jpeg
from feedline.image._pixels import ids_of, opened, pixels_of, read_ids, read_pixels, with_channels
from feedline.image._png import encode_png
from feedline.schema import DataError, Image, LabeledImage, Tensor
from feedline.schema.casting import cast
from feedline.schema.errors import excerpt


def jpeg_decoder() -> str:
    """Return the name and version of the library that decodes JPEG files."""
    import PIL

    return (
        f"libjpeg-turbo {_jpeg.turbo_version()}" if _jpeg.is_used else f"Pillow {PIL.__version__}"
    )


def decode(feature: Image, data: bytes) -> NDArray[Any]:
    """Return the pixels of a file, with the feature's channels and dtype."""
    return decode_all(feature, [data])[0]


def decode_all(feature: Image, files: list[bytes]) -> list[NDArray[Any]]:
    """Do what `decode` does for each file. On several threads, this is far quicker."""
    dtype = feature.dtype
    if _holds_ids(feature) and dtype != np.float32:
        images = [cast(read_ids(data), dtype) for data in files]
    else:
        channels = 4 if dtype == np.float32 else feature.shape[2]
        images = read_pixels(files, channels, feature.upright, deep=dtype != np.uint8)
        images = [_in_depth(pixels, dtype) for pixels in images]
    for pixels in images:
        check_size(feature, *pixels.shape[:2])
    return images


def encode(feature: Image, value: Any) -> bytes:
    """Return the bytes of a file. A file stays as it is, and pixels become a PNG."""
    if isinstance(value, os.PathLike):
        with open(value, "rb") as file:
            return _checked(feature, file.read(), f"{os.fspath(value)}: ")
    if isinstance(value, bytes | bytearray | memoryview):
        return _checked(feature, bytes(value))
    if hasattr(value, "read"):
        return _checked(feature, value.read())
    if isinstance(value, str):  # Text may come from a request, and must not open files.
        raise DataError(f"{excerpt(value)} is text, not an image; pass a file as a Path")
    if hasattr(value, "getbands"):
        value = _pixels_of_pillow(feature, value)
    elif getattr(value, "ndim", 0) == 2:
        value = np.atleast_3d(value)
    pixels = Tensor(feature.shape, feature.dtype).encode_example(value)
    if not pixels.size or pixels.shape[2] > 4:
        raise DataError(f"an array of shape {pixels.shape} is no image")
    return as_png(feature, pixels)


def as_png(feature: Image, pixels: NDArray[Any], compress: bool = True) -> bytes:
    """Return the file of pixels that fit. The four bytes of a float32 become four channels."""
    if feature.dtype == np.float32:
        pixels = np.ascontiguousarray(pixels, "<f4").view(np.uint8)
    return encode_png(pixels, compress)


def check_size(feature: Image, height: int, width: int) -> None:
    if feature.shape[0] not in (None, height) or feature.shape[1] not in (None, width):
        raise DataError(
            f"the image is {height} high and {width} wide, which does not fit the shape "
            f"{feature.shape}. Declare those sizes as None, and resize with feedline.image.Compose."
        )


def _holds_ids(feature: Image) -> bool:
    return isinstance(feature, LabeledImage) and feature.shape[2] == 1


def _pixels_of_pillow(feature: Image, image: Any) -> NDArray[Any]:
    """Return what `decode` would give for the same image in a file."""
    if _holds_ids(feature):
        return ids_of(np.atleast_3d(image))
    if feature.dtype == np.float32 or image.mode in ("I", "F"):  # These do not say what is white.
        return np.atleast_3d(image)
    return _in_depth(with_channels(pixels_of(image), feature.shape[2]), feature.dtype)


def _checked(feature: Image, data: bytes, place: str = "") -> bytes:
    """Only the header is read, so that preparing is as fast as copying."""
    try:
        with opened(data) as image:
            if not feature.upright:
                check_size(feature, image.height, image.width)
    except DataError as error:
        raise DataError(f"{place}{error}") from error
    return data


def _in_depth(pixels: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if pixels.dtype == dtype:
        return pixels
    if pixels.dtype == np.uint8:
        return pixels.view("<f4") if dtype == np.float32 else pixels * np.uint16(257)
    if dtype == np.float32:
        raise DataError("a float32 image is stored as an 8-bit RGBA PNG, but this has 16 bits")
    return np.asarray(pixels >> 8, np.uint8)
