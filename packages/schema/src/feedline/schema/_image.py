"""Images: stored as files, and given to training code as pixels."""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.schema._base_feature import Feature
from feedline.schema._categories import ClassLabel
from feedline.schema._features import Bytes, Tensor
from feedline.schema._ragged import Ragged
from feedline.schema.columns import Column, rows_of


@cache
def _codecs() -> Any:
    """This package only describes images. Their codecs are in one that builds on it."""
    try:
        return import_module("feedline.image.codecs")
    except ModuleNotFoundError as error:
        raise ImportError(
            "encoding and decoding images needs the package feedline-image"
        ) from error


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
        self.shape, self.dtype = Tensor(shape, dtype).spec()
        self.upright = upright
        if len(self.shape) != 3 or 0 in self.shape or self.shape[2] not in (None, 1, 2, 3, 4):
            raise ValueError(f"an image's shape is (height, width, 1 to 4), got {self.shape}")
        is_float = self.dtype == np.float32 and self.shape[2] == 1
        if self.dtype not in (np.uint8, np.uint16) and not is_float:
            raise ValueError(f"an image is uint8, uint16 or one channel of float32, not {dtype}")

    def encode_example(self, value: Any) -> bytes:
        """Return the bytes of an image file. A file stays as it is, and pixels become a PNG.

        Args:
            value: A file's bytes, its `Path`, an open file, an array of pixels or a Pillow image.

        Raises:
            DataError: If it is no image, or does not fit the shape.
        """
        data: bytes = _codecs().encode(self, value)
        return data

    def as_pngs(self, images: Iterable[NDArray[Any]], compress: bool = True) -> list[bytes]:
        """Return the stored form of images that are known to fit.

        Args:
            images: Arrays of pixels, in this feature's shape and dtype.
            compress: Whether to make the files smaller, which takes longer.
        """
        return [_codecs().as_png(self, pixels, compress) for pixels in images]

    def decode_example(self, stored: Any) -> NDArray[Any]:
        pixels: NDArray[Any] = _codecs().decode(self, bytes(stored))
        return np.require(pixels, requirements="W")

    def stored(self) -> Feature:
        return Bytes()

    def decode_column(self, stored: Column) -> Column:
        images = _codecs().decode_all(self, list(map(bytes, rows_of(stored))))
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

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | self.label.arguments()
