"""Columns that stay UTF-8 bytes until someone needs their values."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from feedline.schema._flattening import flatten_integers
from feedline.schema._gather import gather
from feedline.schema._spans import Buffers, Indices, SpanColumn
from feedline.schema._strings import flatten_array, flatten_list, to_arrays, to_list
from feedline.schema.casting import TEXT
from feedline.schema.errors import DataError

_Data = TypeVar("_Data")


class EncodedColumn(SpanColumn):
    """A column whose rows stay encoded until they are needed: `data[offsets[i]:offsets[i + 1]]`.

    It stands for the flat array of `dtype` that `to_array` returns.
    """

    __slots__ = ("data", "offsets")

    dtype: ClassVar[np.dtype[Any]]
    ndim = 1

    def __init__(self, data: NDArray[np.uint8], offsets: ArrayLike):
        self.data = np.ascontiguousarray(data)
        self.offsets: Indices = np.ascontiguousarray(offsets, np.int64)
        if self.data.dtype != np.uint8 or self.data.ndim != 1:
            raise TypeError(f"data must be a flat uint8 array, got {self.data.dtype}")
        if self.offsets.ndim != 1 or not len(self.offsets):
            raise ValueError("offsets must be flat, and one longer than the column")

    @classmethod
    def from_array(cls, values: Any) -> Self:
        raise NotImplementedError

    def tolist(self) -> list[Any]:
        raise NotImplementedError

    def to_array(self) -> NDArray[Any]:
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def nbytes(self) -> int:
        """The bytes of the rows and of their offsets."""
        return int(self.offsets[-1] - self.offsets[0]) + self.offsets.nbytes

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> Any: ...
    @overload
    def __getitem__(self, key: slice | NDArray[Any] | list[int]) -> Self: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and key.step in (None, 1):
            start, stop, _ = key.indices(len(self))
            return self._with_buffers(self.offsets[start : max(start, stop) + 1], (self.data,))
        if isinstance(key, slice) or np.ndim(key):
            return self.take(np.arange(len(self))[key])
        row = range(len(self))[operator.index(key)]
        return self._with_buffers(self.offsets[row : row + 2], (self.data,)).tolist()[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def take(self, indices: Indices) -> Self:
        """Return a copy of some rows.

        Args:
            indices: The numbers of the rows, none negative.
        """
        return gather(self, indices)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"a {type(self).__name__} cannot become an array without a copy")
        return np.asarray(self.to_array(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), flatten_text(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(rows={len(self)})"

    def _buffers(self) -> Buffers:
        return self.offsets, (self.data,), None

    def _with_buffers(
        self, offsets: Indices, items: tuple[Any, ...], shapes: Indices | None = None
    ) -> Self:
        column = object.__new__(type(self))
        column.data, column.offsets = items[0], offsets
        return column

    def _layout(self) -> object:
        return np.ndarray, self.dtype, ()  # as for the array that it stands for

    @classmethod
    def _unified(cls, parts: list[Any]) -> list[Any]:
        return [part if isinstance(part, cls) else cls.from_array(part) for part in parts]


class TextColumn(EncodedColumn):
    """A column of text, held as UTF-8: row `i` is `data[offsets[i]:offsets[i + 1]]`.

    Sources and built-in stages pass text on in this form. User code gets StringDType arrays.

    Args:
        data: The bytes of the strings, as a uint8 array. They must be valid UTF-8.
        offsets: Where each string starts, and where the last one ends. The first need not be 0.
            They are checked when they are used.

    Example:
        >>> from feedline.schema import TextColumn
        >>> column = TextColumn.from_array(["to", "", "be"])
        >>> column.offsets.tolist(), column[1:].tolist()
        ([0, 2, 2, 4], ['', 'be'])
    """

    __slots__ = ()

    dtype = TEXT

    @classmethod
    def from_array(cls, values: "NDArray[Any] | Sequence[str] | TextColumn") -> Self:
        """Copy strings into a column.

        Args:
            values: A one-dimensional StringDType array, or an object array or list of `str`.

        Raises:
            DataError: If an item is not a `str`.
        """
        if isinstance(values, TextColumn):
            return cls(values.data, values.offsets)
        if not isinstance(values, np.ndarray):
            return cls(*flatten_list(list(values)))
        if values.ndim != 1:
            raise DataError(f"a column of text has one dimension, got the shape {values.shape}")
        if values.dtype == TEXT:
            return cls(*flatten_array(values))
        return cls(*flatten_list(values.tolist()))

    def tolist(self) -> list[str]:
        """Return the rows as Python strings."""
        return to_list(self.data, self.offsets)

    def to_array(self) -> NDArray[Any]:
        """Return the rows as a new StringDType array."""
        return to_arrays([(self.data, self.offsets)])[0]

    def __eq__(self, other: object) -> Any:
        return self.to_array() == other

    def __ne__(self, other: object) -> Any:
        return self.to_array() != other


def flatten_text(texts: NDArray[Any] | EncodedColumn) -> tuple[NDArray[np.uint8], Indices]:
    """The UTF-8 bytes of all the strings end to end, and the offset of each, from 0."""
    if isinstance(texts, np.ndarray) and texts.dtype.kind in "iu":
        return flatten_integers(texts)
    if not isinstance(texts, EncodedColumn):
        return flatten_array(texts)
    start, stop = texts.offsets[0], texts.offsets[-1]
    if not 0 <= start <= stop <= len(texts.data):
        raise ValueError("the offsets of the text are out of order")
    return texts.data[start:stop], texts.offsets - start if start else texts.offsets


def to_byte_strings(data: NDArray[np.uint8], offsets: Indices) -> NDArray[np.object_]:
    """An object array that holds each span of `data` as `bytes`."""
    return np.fromiter(to_list(data, offsets, True), object, len(offsets) - 1)


@overload
def materialize(column: EncodedColumn) -> NDArray[Any]: ...
@overload
def materialize(column: _Data) -> _Data: ...
def materialize(column: Any) -> Any:
    """The column or block with each `EncodedColumn` as an array; itself if it has none.

    Dicts and `Ragged` are searched. Lists of rows are not.
    """
    texts: list[tuple[NDArray[np.uint8], Indices]] = []
    if not _find_text((column,), texts):
        return column
    return _replace_text(column, iter(to_arrays(texts) if texts else ()))


def _find_text(columns: Any, found: list[tuple[NDArray[np.uint8], Indices]]) -> bool:
    """Add the buffers of all text to `found`, and return whether any column is encoded."""
    is_encoded = False
    for column in columns:
        if type(column) is np.ndarray:
            continue
        if isinstance(column, dict):
            is_encoded |= _find_text(column.values(), found)
        elif isinstance(column, EncodedColumn):
            is_encoded = True
            if isinstance(column, TextColumn):
                found.append((column.data, column.offsets))
        elif isinstance(column, SpanColumn):
            is_encoded |= _find_text(column._buffers()[1], found)
    return is_encoded


def _replace_text(column: Any, arrays: Iterator[NDArray[Any]]) -> Any:
    if isinstance(column, dict):
        return {
            name: field if type(field) is np.ndarray else _replace_text(field, arrays)
            for name, field in column.items()
        }
    if isinstance(column, TextColumn):
        return next(arrays)
    if isinstance(column, EncodedColumn):
        return column.to_array()
    if isinstance(column, SpanColumn):
        offsets, items, shapes = column._buffers()
        replaced = tuple(_replace_text(flat, arrays) for flat in items)
        return column._with_buffers(offsets, replaced, shapes)
    return column
