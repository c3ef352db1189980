"""Images: stored as files, and given to training code as pixels."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.schema._categories import ClassLabel
from feedline.schema._features import Bytes, Feature, Tensor
from feedline.schema._pixels import ids_of, opened, read_ids, read_pixels, with_channels
from feedline.schema._png import encode_png
from feedline.schema._ragged import Ragged
from feedline.schema.casting import cast
from feedline.schema.columns import Column, rows_of
from feedline.schema.errors import DataError, excerpt


class Image(Feature):
    """An image, stored as a file and given to training code as pixels.

    A file is converted to the declared channels and depth, and never resized.

    Args:
        shape: Height, width and channels. One given as `None` may differ from row to row.
        dtype: uint8, uint16, or float32 with one channel.
        upright: Whether to turn a photo as its EXIF tag says.

    Example:
        >>> import numpy as np
        >>> from feedline.schema import Image
        >>> file = Image().encode_example(np.zeros((2, 4, 3), np.uint8))
        >>> Image().decode_example(file).shape
        (2, 4, 3)
    """

    def __init__(
        self,
        shape: Iterable[int | None] = (None, None, 3),
        dtype: DTypeLike = np.uint8,
        upright: bool = False,
    ):
        self._pixels = Tensor(shape, dtype)
        self.shape, self.dtype, self.upright = self._pixels.shape, self._pixels.dtype, upright
        if len(self.shape) != 3 or 0 in self.shape or self.shape[2] not in (None, 1, 2, 3, 4):
            raise ValueError(f"an image's shape is (height, width, 1 to 4), got {self.shape}")
        self._is_float = self.dtype == np.float32 and self.shape[2] == 1
        if self.dtype not in (np.uint8, np.uint16) and not self._is_float:
            raise ValueError(f"an image is uint8, uint16 or one channel of float32, not {dtype}")

    def encode_example(self, value: Any) -> bytes:
        """Return the bytes of an image file. A file stays as it is, and pixels become a PNG.

        Args:
            value: A file's bytes, its `Path`, an open file, an array of pixels or a Pillow image.

        Raises:
            DataError: If it is no image, or does not fit the shape.
        """
        if isinstance(value, os.PathLike):
            with open(value, "rb") as file:
                return self._checked(file.read(), f"{os.fspath(value)}: ")
        if isinstance(value, bytes | bytearray | memoryview):
            return self._checked(bytes(value))
        if hasattr(value, "read"):
            return self._checked(value.read())
        if isinstance(value, str):  # Text may come from a request, and must not open files.
            raise DataError(f"{excerpt(value)} is text, not an image; pass a file as a Path")
        if hasattr(value, "getbands") and self.dtype == np.uint8 and value.mode[0] not in "IF":
            mode = value.mode if value.mode in ("L", "LA", "RGB") else "RGBA"
            value = with_channels(np.atleast_3d(value.convert(mode)), self.shape[2])
        if getattr(value, "ndim", 0) == 2 or hasattr(value, "getbands"):
            value = np.atleast_3d(value)
        pixels = self._pixels.encode_example(value)
        if not pixels.size or pixels.shape[2] > 4:
            raise DataError(f"an array of shape {pixels.shape} is no image")
        return self.as_pngs([pixels])[0]

    def as_pngs(self, images: Iterable[NDArray[Any]], compress: bool = True) -> list[bytes]:
        """Return the stored form of images that are known to fit.

        Args:
            images: Arrays of pixels, in this feature's shape and dtype.
            compress: Whether to make the files smaller, which takes longer.
        """
        if self._is_float:
            images = (np.ascontiguousarray(pixels, "<f4").view(np.uint8) for pixels in images)
        return [encode_png(pixels, compress) for pixels in images]

    def _checked(self, data: bytes, place: str = "") -> bytes:
        """Only the header is read, so that preparing is as fast as copying."""
        try:
            with opened(data) as image:
                if not self.upright:
                    self._check_size(image.height, image.width)
        except DataError as error:
            raise DataError(f"{place}{error}") from error
        return data

    def _check_size(self, height: int, width: int) -> None:
        if self.shape[0] not in (None, height) or self.shape[1] not in (None, width):
            raise DataError(
                f"the image is {height} high and {width} wide, which does not fit the shape "
                f"{self.shape}. Declare those sizes as None, and resize in a map."
            )

    def decode_example(self, stored: Any) -> NDArray[Any]:
        return np.require(self._decoded([stored])[0], requirements="W")

    def _decoded(self, files: Iterable[bytes]) -> list[NDArray[Any]]:
        images = []
        for pixels in self._read(map(bytes, files)):
            if pixels.shape != self.shape:
                self._check_size(*pixels.shape[:2])
            images.append(pixels)
        return images

    def _read(self, files: Iterable[bytes]) -> Iterator[NDArray[Any]]:
        channels, deep = 4 if self._is_float else self.shape[2], self.dtype != np.uint8
        for file in files:
            pixels = read_pixels(file, channels, self.upright, deep)
            yield pixels if pixels.dtype == self.dtype else self._in_depth(pixels)

    def _in_depth(self, pixels: NDArray[Any]) -> NDArray[Any]:
        if pixels.dtype == np.uint8:
            return pixels.view("<f4") if self._is_float else pixels * np.uint16(257)
        if self._is_float:
            raise DataError("a float32 image is stored as an 8-bit RGBA PNG, but this has 16 bits")
        return np.asarray(pixels >> 8, np.uint8)

    def stored(self) -> Feature:
        return Bytes()

    def decode_column(self, stored: Column) -> Column:
        images = self._decoded(rows_of(stored))
        if not images or None not in self.shape[1:]:
            return self._collated(images)
        return Ragged.from_lengths(
            np.concatenate(images, axis=None), [i.size for i in images], [i.shape for i in images]
        )

    def arguments(self) -> dict[str, Any]:
        upright = {"upright": True} if self.upright else {}
        return {"shape": list(self.shape), "dtype": self.dtype.name, **upright}


class LabeledImage(Image):
    """An image whose pixels are class ids, such as a segmentation mask.

    With one channel, the ids are the numbers that the file stores, or the indices of its palette.

    Args:
        shape: Height, width and channels. One given as `None` may differ from row to row.
        dtype: uint8, uint16, or float32 with one channel.
        names: The name of each class, in the order of the ids.
        num_classes: How many classes there are, if they have no names.
    """

    def __init__(
        self,
        shape: Iterable[int | None] = (None, None, 1),
        dtype: DTypeLike = np.uint8,
        names: Iterable[str] | None = None,
        num_classes: int | None = None,
    ):
        super().__init__(shape, dtype)
        self.label = ClassLabel(names, num_classes)
        self.names, self.num_classes = self.label.names, self.label.num_classes

    def encode_example(self, value: Any) -> bytes:
        if hasattr(value, "getbands") and self.shape[2] == 1:
            value = ids_of(np.atleast_3d(value))
        return super().encode_example(value)

    def _read(self, files: Iterable[bytes]) -> Iterator[NDArray[Any]]:
        if self.shape[2] != 1 or self._is_float:
            return super()._read(files)
        return (cast(read_ids(file), self.dtype) for file in files)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | self.label.arguments()
