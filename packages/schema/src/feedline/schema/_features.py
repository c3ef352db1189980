"""The plain features: numbers and arrays, text, and bytes."""

import operator
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline.schema._base_feature import Feature, plain_dtype
from feedline.schema.casting import TEXT, as_array, cast
from feedline.schema.columns import Column
from feedline.schema.errors import DataError, excerpt


class Tensor(Feature):
    """An array of a fixed dtype, or one number.

    Args:
        shape: The size of each dimension. One given as `None` may differ from row to row.
        dtype: The NumPy dtype, or `str` or `bytes`.

    Example:
        >>> from feedline.schema import Tensor
        >>> Tensor((None,), "int8").encode_example([1, 2])
        array([1, 2], dtype=int8)
    """

    _read_in_bulk = True

    def __init__(self, shape: Iterable[int | None] | int = (), dtype: DTypeLike = np.float32):
        sizes = shape if isinstance(shape, Iterable) else [shape]
        self.shape = tuple(
            None if size in (None, -1) else checked_count(size, "a size", 0) for size in sizes
        )
        self.dtype = plain_dtype(dtype)

    def encode_example(self, value: Any) -> Any:
        """Return a value as an array of this dtype. Numbers may round to the nearest float.

        Args:
            value: An array, nested lists or a number.

        Raises:
            DataError: If the value does not fit.
        """
        if type(value) is np.ndarray and (value.shape, value.dtype) == (self.shape, self.dtype):
            return value[()]
        try:
            array = as_array(value)
        except DataError:
            raise
        except ValueError as error:
            raise DataError(f"{excerpt(value)} is not a rectangular array") from error
        if array.shape == (0,) and self.shape[:1] == (None,):
            array = array.reshape([size or 0 for size in self.shape])
        if array.ndim != len(self.shape) or any(
            size not in (None, found) for size, found in zip(self.shape, array.shape, strict=True)
        ):
            raise DataError(f"a value of shape {array.shape} does not fit the shape {self.shape}")
        return cast(array, self.dtype)[()]

    def _column_of(self, values: list[Any]) -> Column:
        return self._collated(values)

    def arguments(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "dtype": dtype_name(self.dtype)}

    def __repr__(self) -> str:
        return f"Tensor({self.shape}, {dtype_name(self.dtype)})"


class Text(Feature):
    """A string. Columns are NumPy `StringDType` arrays."""

    dtype = TEXT
    _read_in_bulk = True

    def encode_example(self, value: Any) -> str:
        """Return a value as `str`.

        Args:
            value: Text, or its bytes in UTF-8.

        Raises:
            DataError: If it is anything else.
        """
        try:
            if isinstance(value, str | bytes):
                return (value if isinstance(value, bytes) else value.encode()).decode()
        except UnicodeEncodeError as error:
            raise DataError(
                f"{excerpt(value)} holds half of a surrogate pair, which UTF-8 cannot express"
            ) from error
        except UnicodeDecodeError as error:
            raise DataError(f"{excerpt(value)} is not valid UTF-8; declare Bytes()") from error
        if isinstance(value, np.ndarray) and not value.ndim:
            return self.encode_example(value.item())
        raise DataError(f"{excerpt(value)} is not text")


class Bytes(Feature):
    """A byte string. Columns are object arrays of `bytes`."""

    _read_in_bulk = True

    def encode_example(self, value: Any) -> bytes:
        """Return a value as `bytes`.

        Args:
            value: Bytes, or text, which is encoded as UTF-8.

        Raises:
            DataError: If it is anything else.
        """
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        return Text().encode_example(value).encode()


@lru_cache(maxsize=256)  # NumPy works a name out anew each time.
def dtype_name(dtype: np.dtype[Any]) -> str:
    return "str" if dtype.kind == "T" else dtype.name


def checked_count(value: Any, what: str, least: int) -> int:
    number = operator.index(value)
    if not least <= number < 2**63:
        raise ValueError(f"{what} must be between {least} and 2**63 - 1, got {number}")
    return number
