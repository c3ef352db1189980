"""A column of images in any of its forms, as the native code takes it."""

import os
import stat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.extend import BorrowedRows, Encoded, RowError
from feedline.core.files import read_files
from feedline.image._files import ImageFile, decode_small_files, open_file
from feedline.image._pixels import opened
from feedline.schema import Column, DataError, Image, Ragged
from feedline.schema.casting import cast
from feedline.schema.columns import row_count, rows_of
from feedline.schema.errors import excerpt
from feedline.schema.pillow import in_plain_mode, is_pillow_image


class Images:
    """The images of one block. Of a large file, only the header has been read.

    Files with no feature of their own are read as `feature` says, and paths start at `root`.
    With `is_mask`, arrays keep their dtype, whatever it is.
    """

    def __init__(self, column: Any, feature: Image, root: str, is_mask: bool = False):
        self._feature, self._root, self._is_mask = feature, root, is_mask
        self._files: dict[int, ImageFile] = {}
        self._paths: dict[int, str] = {}
        self.has_channel_axis = True
        self.has_one_size = self.has_one_channel_count = True
        """Whether that holds for all blocks, and not just by chance for this one."""
        if isinstance(column, dict) and "bytes" in column:  # as Hugging Face stores an image
            column = column["bytes"]
        if isinstance(column, BorrowedRows):
            self.places, column = np.ascontiguousarray(column.numbers, np.int64), column.array
        else:
            self.places = np.arange(row_count({"": column}))
        """Where each row is in `values`."""
        self.orientations, self.colour_stretches = np.ones((2, len(self.places)), np.int64)
        self.values: NDArray[Any] | list[NDArray[Any] | bytes | None]
        """For each row, its pixels; a JPEG file for the native code; or `None`, for `decode`."""
        if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
            self.values = self._pixels(column, leading=1)
            self.shapes = np.full((len(self.places), 3), self.values.shape[1:], np.int64)
            self.dtype: np.dtype[Any] = self.values.dtype
        else:
            self._read_rows(column)

    def _read_rows(self, column: Column) -> None:
        values, images = rows_of(column), []
        self._paths = {
            row: os.path.join(self._root, value)
            for row, value in enumerate(values)
            if isinstance(value, str | os.PathLike)
        }
        contents = dict(zip(self._paths, read_files(self._paths.values()), strict=True))
        for row, value in enumerate(values):
            try:
                if row in contents:
                    value = contents[row] or _read(self._paths[row])
                images.append(image := self._opened(value))
                self.dtype = images[0].dtype
                if image.dtype != self.dtype:
                    raise DataError(f"the image is {image.dtype}, but another is {self.dtype}")
            except DataError as error:
                raise self._blamed(row, error) from error
        decode_small_files(images)
        self.values = []
        for row, image in enumerate(images):
            if isinstance(image, ImageFile):
                self._files[row], self.orientations[row] = image, image.orientation
                self.colour_stretches[row] = image.colour_stretch
                self.values.append(image.data if image.is_native else None)
            else:
                self.values.append(image)
        self.shapes = np.array([image.shape for image in images], np.int64)
        if isinstance(column, Ragged | list):
            self.has_one_size = False
            self.has_one_channel_count &= bool((self.shapes[:, 2] == self.shapes[0, 2]).all())

    def _opened(self, value: Any) -> ImageFile | NDArray[Any]:
        feature: Any = self._feature
        if isinstance(value, Encoded):
            if not (self._is_mask and _would_lose_ids(value)):
                feature = value.feature
            value = value.data
        elif hasattr(value, "__array_interface__") and not isinstance(value, bytes):
            self.has_one_size = False
            if is_pillow_image(value) and not self._is_mask:
                value = in_plain_mode(value)
            return self._pixels(np.asarray(value))
        elif not isinstance(value, bytes):
            raise DataError(f"{excerpt(value)} is neither pixels, an image file nor its path")
        shape = feature.shape
        self.has_one_size &= None not in shape[:2]
        self.has_one_channel_count &= None not in shape[2:]
        if type(feature) is Image:
            return open_file(feature, value)
        return self._pixels(np.asarray(feature.decode_example(value)))

    def _pixels(self, array: NDArray[Any], leading: int = 0) -> NDArray[Any]:
        """Return a contiguous array with an axis for the channels, and a dtype that is handled."""
        shape = array.shape[leading:]
        if len(shape) == 2:
            array, self.has_channel_axis = array[..., None], False
        is_numeric = array.dtype.kind in "biuf"
        if not is_numeric or len(shape) not in (2, 3) or 0 in shape or array.shape[-1] > 4:
            raise DataError(
                f"an image has the shape (height, width) or (height, width, 1 to 4 channels), but "
                f"this is {array.dtype} of shape {shape}"
            )
        if array.dtype == bool and not self._is_mask:
            array = np.where(array, np.uint8(255), np.uint8(0))
        if self._is_mask or array.dtype.newbyteorder("=") == np.uint16:
            dtype = array.dtype.newbyteorder("=")
        else:
            dtype = np.dtype(np.float32 if array.dtype.kind == "f" else np.uint8)
        try:
            array = array if array.dtype == dtype else cast(array, dtype)
        except DataError as error:
            raise DataError(f"{error}; images are uint8, uint16 or float32") from error
        return array if array.flags.c_contiguous and array.flags.aligned else array.copy()

    def require_fractions(self) -> None:
        """A jitter would turn floats of up to 255 white. Sharp filters overshoot far less."""
        if self.dtype.kind != "f":
            return
        for row, place in enumerate(self.places.tolist()):
            pixels = self.values[place]
            if isinstance(pixels, np.ndarray) and (wrong := pixels[abs(pixels - 0.5) > 1]).size:
                raise RowError(
                    row,
                    f"ColorJitter takes floats from 0 to 1, but the image has {wrong[0]:g}. Scale "
                    "it, or make it uint8.",
                )

    def decode(self, row: int, reduction: int) -> tuple[NDArray[Any], int, int]:
        """Return what `ImageFile.decode` does, for a file that the native code has left."""
        try:
            return self._files[row].decode(reduction)
        except DataError as error:
            raise self._blamed(row, error) from error

    def _blamed(self, row: int, error: DataError) -> RowError:
        return RowError(row, f"{self._paths[row]}: {error}" if row in self._paths else str(error))


def _would_lose_ids(mask: Encoded) -> bool:
    """Readers take any image for a photo, and so would give the colours of a mask's palette."""
    if type(mask.feature) is not Image or mask.feature.dtype != np.uint8:
        return False
    with opened(mask.data) as image:
        return len(image.getbands()) == 1


def _read(path: str) -> bytes:
    try:
        # A pipe or a device might never end.
        if "\0" in path or not stat.S_ISREG(os.stat(path).st_mode):
            raise DataError("this is not a file")
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError) as error:
        raise DataError("there is no such file. Relative paths start at Compose's root=") from error
