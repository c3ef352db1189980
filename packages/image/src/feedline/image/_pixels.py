"""From the bytes of an image file to its pixels, whatever the file is called."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.image._damage import check_data, check_length, with_end
from feedline.image._jpeg import decode_jpegs
from feedline.image._png import decode_pngs, png_header
from feedline.schema.errors import DataError, excerpt

MOST_PIXELS = 178_956_970
"""Pillow's own limit, which keeps a small file from filling the memory."""

# Pillow knows more formats, but hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_ORIENTATION = 0x0112
_SIGNS_OF_EXIF = (b"Exif", b"eXIf", b"EXIF", b"profile type", b"Orientation")
_LUMA = np.array([0.299, 0.587, 0.114])


@contextmanager
def opened(data: bytes) -> Iterator[Any]:
    """The file as Pillow's image, of which only the header has been read."""
    from PIL import Image, UnidentifiedImageError  # It is slow to load, and often not needed.

    try:
        with Image.open(io.BytesIO(with_end(data)), formats=_FORMATS) as image:
            check_length(image, data)
            yield image
    except UnidentifiedImageError:
        found = f"it begins with {excerpt(data[:16])}" if data else "it is empty"
        raise DataError(f"this is no image file ({', '.join(_FORMATS)}): {found}") from None
    except (DataError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise DataError(f"the image is too large: {error}") from error
    except Exception as error:  # Each of Pillow's decoders has its own classes.
        raise DataError(f"the image is cut off or damaged: {error}") from error


def read_pixels(
    files: list[bytes], channels: int | None, upright: bool, deep: bool
) -> list[NDArray[Any]]:
    """uint8 or uint16 of shape (height, width, channels); with `None`, each file's own channels.

    With `deep`, a file of 16 bits gives all of them, or raises.
    """
    pngs, jpegs = decode_pngs(files, MOST_PIXELS), decode_jpegs(files, MOST_PIXELS, channels == 3)
    images = []
    for data, pixels, jpeg in zip(files, pngs, jpegs, strict=True):
        if pixels is not None:
            is_clear = channels != pixels.shape[2] and b"tRNS" in _metadata_of(data)
            if is_clear or (upright and may_turn(data)):
                pixels = _as_its_metadata_says(pixels, data, upright)
        elif jpeg is not None and not upright:
            pixels = jpeg[0]
        elif jpeg is not None and jpeg[1]:
            pixels = _turned(*jpeg)
        else:
            pixels = _by_pillow(data, upright, deep)
        images.append(with_channels(pixels, channels))
    return images


def _by_pillow(data: bytes, upright: bool, deep: bool) -> NDArray[Any]:
    with opened(data) as image:
        if deep and not image.mode.startswith("I") and _largest_value(image) > 255:
            raise DataError(
                "16 bits of colour are read only from a PNG that is not interlaced. Save it as "
                "one, or declare uint8."
            )
        check_data(image, data)
        image.load()
        if upright:
            from PIL import ImageOps

            ImageOps.exif_transpose(image, in_place=True)
        return pixels_of(image)


def pixels_of(image: Any) -> NDArray[Any]:
    """The grey or colour values of Pillow's image, with alpha if any pixel may be transparent."""
    if image.mode == "F" or image.mode.startswith("I"):
        return _deep_grey(np.asarray(image))
    grey, alpha = image.mode in ("1", "L", "LA", "La"), image.has_transparency_data
    mode = _MODES[(1 if grey else 3) + alpha]
    return np.atleast_3d(np.array(image if image.mode == mode else image.convert(mode)))


def read_ids(data: bytes) -> NDArray[Any]:
    """The numbers that a mask stores, in one channel: never a palette's colours, nor scaled."""
    if (pixels := decode_pngs([data], MOST_PIXELS)[0]) is None:
        with opened(data) as image:
            if image.mode in ("P", "1"):
                check_data(image, data)
                return np.atleast_3d(image).astype(np.uint8)
            largest = _largest_value(image)
        (pixels,) = read_pixels([data], None, upright=False, deep=True)
        if largest != (white := np.iinfo(pixels.dtype).max):
            pixels = np.rint(pixels * (largest / white)).astype(pixels.dtype)
    return ids_of(pixels)


def ids_of(pixels: NDArray[Any]) -> NDArray[Any]:
    """The one channel of a mask, which may have been saved as three equal ones."""
    if pixels.shape[2] > 2 and (pixels[..., :3] != pixels[..., :1]).any():
        raise DataError(
            "the mask has colours, and so no class ids. Declare three channels, and look the "
            "colours up in a map."
        )
    return np.ascontiguousarray(pixels[..., :1])


def _as_its_metadata_says(pixels: NDArray[Any], png: bytes, upright: bool) -> NDArray[Any]:
    """With the transparent colour and the orientation, which only Pillow reads."""
    with opened(png) as image:
        clear = image.info.get("transparency")
        orientation = orientation_of(image) if upright else 1
    if clear is not None and pixels.shape[2] in (1, 3):
        opaque = (pixels != clear).any(axis=2)
        pixels = with_channels(pixels, pixels.shape[2] + 1)
        pixels[..., -1] *= opaque
    return _turned(pixels, orientation)


def _largest_value(image: Any) -> int:
    """What the file stores for white, which Pillow scales. Ask before the image is loaded."""
    arguments = image.tile[0][3] if image.tile else ""
    raw_mode, *others = arguments if isinstance(arguments, tuple) else [arguments]
    if image.format == "PPM" and others and image.tile[0][0] != "raw":
        return int(others[0])
    if image.mode.startswith("I") or str(raw_mode).endswith((";16B", ";16L", ";16N")):
        return 0xFFFF
    return {"L;2": 3, "L;4": 15}.get(str(raw_mode)[:3], 255)


def orientation_of(image: Any) -> int:
    """EXIF's number for the way in which Pillow's image is stored, from 1 to 8."""
    orientation = image.getexif().get(_ORIENTATION, 1)
    return int(orientation) if orientation in range(2, 9) else 1


def _turned(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    if orientation == 1:
        return pixels
    transposed, flips = divmod(orientation - 1, 4)
    return np.flip(pixels.swapaxes(0, transposed), ((), 1, (0, 1), 0)[flips]).copy()


def may_turn(data: bytes) -> bool:
    metadata = _metadata_of(data)
    return max(map(metadata.find, _SIGNS_OF_EXIF)) >= 0  # On bytes, `in` is slower.


def _metadata_of(data: bytes) -> bytes:
    """The bytes of a file that may hold metadata. Only those of a PNG are told from its pixels."""
    return header[2] if (header := png_header(data, MOST_PIXELS)) else data


def _deep_grey(values: NDArray[Any]) -> NDArray[np.uint16]:
    """Pillow's own conversion would turn everything above 255 white."""
    if values.dtype.kind == "f" or values.min() < 0 or values.max() > 0xFFFF:
        raise DataError(f"the image holds {values.dtype.name} values, not 8 or 16 bits a channel")
    return values.astype(np.uint16)[..., None]


def with_channels(pixels: NDArray[Any], channels: int | None) -> NDArray[Any]:
    """Grey is repeated, colour becomes its luma, and alpha is dropped or made opaque."""
    own = pixels.shape[2]
    if channels in (None, own):
        return pixels
    assert channels is not None
    colours, wanted = (1 if count < 3 else 3 for count in (own, channels))
    result = np.empty((*pixels.shape[:2], channels), pixels.dtype)
    source = pixels[..., :colours]
    result[..., :wanted] = np.rint(source @ _LUMA)[..., None] if wanted < colours else source
    if channels > wanted:
        result[..., -1] = pixels[..., -1] if own > colours else np.iinfo(pixels.dtype).max
    return result
