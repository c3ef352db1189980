"""Tensors that have a meaning: boxes, sound and encoded text."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.schema._base_feature import Feature
from feedline.schema._features import Tensor, Text
from feedline.schema._ragged import Ragged
from feedline.schema.columns import Column
from feedline.schema.errors import DataError, listing

BOX_FORMATS = ("REL_YXYX", "REL_XYXY", "YXYX", "XYXY", "XYWH")


class BBox(Tensor):
    """A box as four float32: by default ymin, xmin, ymax, xmax, as fractions of the image.

    Args:
        format: `"REL_YXYX"` or `"REL_XYXY"` for fractions; `"YXYX"`, `"XYXY"` or `"XYWH"` for
            pixels.
    """

    def __init__(self, format: str = "REL_YXYX"):
        if format not in BOX_FORMATS:
            raise ValueError(f"format must be one of {listing(BOX_FORMATS)}, got {format!r}")
        super().__init__((4,), np.float32)
        self.format = format

    def encode_example(self, value: Any) -> Any:
        """Return a box as an array.

        Args:
            value: Four numbers.

        Raises:
            DataError: If a side is negative, or a fraction lies outside 0 to 1.
        """
        box = super().encode_example(value)
        sizes = box[2:] if self.format == "XYWH" else box[2:] - box[:2]
        inside = not self.format.startswith("REL") or (box.min() >= 0 and box.max() <= 1)
        if not (inside and (sizes >= 0).all()):
            raise DataError(f"{box.tolist()} is not a box in the format {self.format}")
        return box

    def arguments(self) -> dict[str, Any]:
        return {"format": self.format}

    __repr__ = Feature.__repr__


class Audio(Tensor):
    """Samples of sound.

    Args:
        shape: The number of samples, which may be `None`, and then perhaps of channels.
        dtype: The NumPy dtype of a sample.
        sample_rate: How many samples make a second.
    """

    def __init__(
        self,
        shape: Iterable[int | None] = (None,),
        dtype: DTypeLike = np.int64,
        sample_rate: int | None = None,
    ):
        super().__init__(shape, dtype)
        self.sample_rate = sample_rate

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"sample_rate": self.sample_rate}

    __repr__ = Feature.__repr__


class EncodedText(Feature):
    """Text as int64 ids, stored in the smallest type that holds them.

    Args:
        vocab_size: The number of ids. Each id is below it.
    """

    shape = (None,)
    dtype = np.dtype(np.int64)

    def __init__(self, vocab_size: int):
        self.vocab_size = operator.index(vocab_size)
        if not 0 < self.vocab_size < 2**63:
            raise ValueError(f"vocab_size must be between 1 and 2**63 - 1, got {vocab_size}")
        self._stored = Tensor(self.shape, np.min_scalar_type(self.vocab_size - 1))

    def encode_example(self, value: Any) -> Any:
        """Return ids in their stored type.

        Args:
            value: A list or an array of ids.

        Raises:
            DataError: If an id is outside the vocabulary.
        """
        ids = _IDS.encode_example(value)
        if len(outside := ids[(ids < 0) | (ids >= self.vocab_size)]):
            raise DataError(f"id {outside[0]} is outside 0 to {self.vocab_size - 1}")
        return ids.astype(self._stored.dtype)

    def decode_example(self, stored: Any) -> NDArray[np.int64]:
        return np.array(stored, np.int64)

    def stored(self) -> Feature:
        return self._stored

    def decode_column(self, stored: Column) -> Ragged:
        assert isinstance(stored, Ragged)
        return Ragged(self.decode_example(stored.values), stored.offsets)

    def arguments(self) -> dict[str, Any]:
        return {"vocab_size": self.vocab_size}


class ByteText(EncodedText):
    """Text as its UTF-8 bytes plus one, which leaves 0 for padding.

    Example:
        >>> from feedline.schema import ByteText
        >>> ByteText().encode_example("hi").tolist()
        [105, 106]
    """

    def __init__(self) -> None:
        super().__init__(257)

    def encode_example(self, value: Any) -> Any:
        """Return the ids of text, in their stored type.

        Args:
            value: Text, or its ids.
        """
        if not isinstance(value, str | bytes):
            return super().encode_example(value)
        data = np.frombuffer(Text().encode_example(value).encode(), np.uint8)
        return np.add(data, 1, dtype=self._stored.dtype)

    def to_text(self, ids: Any) -> str:
        """Return the text that ids stand for.

        Args:
            ids: The ids, which may end in padding.

        Raises:
            DataError: If there is padding before the end, or the bytes are not UTF-8.
        """
        used = np.trim_zeros(super().encode_example(ids), "b")
        if not used.all():
            raise DataError(f"there is padding inside the text, at position {used.argmin()}")
        return Text().encode_example((used - 1).astype(np.uint8).tobytes())

    def arguments(self) -> dict[str, Any]:
        return {}


_IDS = Tensor((None,), np.int64)
