"""Taking columns apart into flat arrays, and describing how they go together again.

A description is JSON: an object whose "kind" is one of

    array   "file"
    text    "data" and "offsets", which are files, and the "shape" of the strings; bytes likewise
    json    as text, where each string is the JSON of one value
    ragged  "values", a description; "offsets", a file; perhaps "shapes", a file
    sparse  "data" and "indices", both ragged, and "size"
    dict    "fields", a list of names with descriptions
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.chunk import collated
from feedline.core._internal.store.spool import Spool
from feedline.schema import Column, DataError, JsonColumn, Ragged, SparseRows, TextColumn
from feedline.schema.columns import flatten_text
from feedline.schema.errors import excerpt, listing

Description = dict[str, Any]
Finish = Callable[[Spool, tuple[int, ...]], str]
_FLAT = np.ndarray, TextColumn, JsonColumn
_ONLY_VALUES = "only arrays, numbers, text, bytes and JSON values can be cached"


class ColumnWriter:
    """Takes the kind of the first rows that it is given."""

    def __init__(self, new_spool: Callable[[], Spool]):
        self._new_spool = new_spool
        self._writer: Any = None

    def add(self, column: Column) -> None:
        if isinstance(column, list):
            column = collated(column)
        kind: Any = _Arrays
        if isinstance(column, dict):
            kind = _Fields
        elif isinstance(column, SparseRows):
            kind = _Sparse
        elif isinstance(column, Ragged) and not isinstance(column.values, _FLAT):
            kind = _Nested
        self._writer = self._writer or kind(self._new_spool)
        if not isinstance(self._writer, kind):
            raise DataError("its rows are not all built alike; declare a schema for them")
        self._writer.add(column)

    def describe(self, finish: Finish) -> Description:
        description: Description = (self._writer or _Fields(self._new_spool)).describe(finish)
        return description


class _Fields:
    def __init__(self, new_spool: Callable[[], Spool]):
        self._new_spool = new_spool
        self._fields: dict[str, ColumnWriter] = {}

    def add(self, block: dict[str, Column]) -> None:
        self._fields = self._fields or {name: ColumnWriter(self._new_spool) for name in block}
        if block.keys() != self._fields.keys():
            raise DataError(f"some rows have {listing(self._fields)}, others {listing(block)}")
        for name, column in block.items():
            try:
                self._fields[name].add(column)
            except DataError as error:
                raise DataError(f"column {name!r}: {error}") from None

    def describe(self, finish: Finish) -> Description:
        fields = [[name, writer.describe(finish)] for name, writer in self._fields.items()]
        return {"kind": "dict", "fields": fields}


class _Sparse:
    def __init__(self, new_spool: Callable[[], Spool]):
        self._data, self._indices, self._size = _Arrays(new_spool), _Arrays(new_spool), 0

    def add(self, rows: SparseRows) -> None:
        data, indices = rows.to_ragged()
        self._data.add(data)
        self._indices.add(indices)
        self._size = max(self._size, rows.size)

    def describe(self, finish: Finish) -> Description:
        data, indices = self._data.describe(finish), self._indices.describe(finish)
        return {"kind": "sparse", "data": data, "indices": indices, "size": self._size}


class _Offsets:
    def __init__(self, spool: Spool):
        self._spool, self._total = spool, 0
        spool.add(np.zeros(1, np.int64))

    def add(self, lengths: NDArray[np.int64]) -> None:
        self._spool.add(self._total + np.cumsum(lengths, dtype=np.int64))
        self._total += int(lengths.sum())

    def describe(self, finish: Finish) -> str:
        return finish(self._spool, (self._spool.size,))


class _Nested:
    def __init__(self, new_spool: Callable[[], Spool]):
        self._values, self._offsets = ColumnWriter(new_spool), _Offsets(new_spool())

    def add(self, column: Ragged) -> None:
        self._values.add(column.values)
        self._offsets.add(column.lengths)

    def describe(self, finish: Finish) -> Description:
        values = self._values.describe(finish)
        return {"kind": "ragged", "values": values, "offsets": self._offsets.describe(finish)}


class _Arrays:
    """Rows that are arrays. Whether their shapes agree is known only at the end."""

    def __init__(self, new_spool: Callable[[], Spool]):
        self._new_spool, self._items = new_spool, _Items(new_spool)
        self._shapes: list[NDArray[np.int64]] = []
        self._first: tuple[int, ...] | None = None
        self._varying = 0  # 0 if no dimension varies, 1 if the first does, and 2 if others do

    def add(self, column: NDArray[Any] | TextColumn | JsonColumn | Ragged) -> None:
        values: Any
        if not isinstance(column, Ragged):
            values, varying = column, 0
            shapes = np.broadcast_to(
                np.array(column.shape[1:], np.int64), (len(column), column.ndim - 1)
            )
        elif column.shapes is None:
            values, varying = column.values, 1
            rest = np.array(values.shape[1:], np.int64)
            shapes = np.column_stack([column.lengths, np.tile(rest, (len(column), 1))])
        else:
            values, varying, shapes = column.values, 2, column.shapes
        if len(column):
            shape = tuple(shapes[0].tolist())
            self._first = shape if self._first is None else self._first
            if len(shape) != len(self._first):
                raise DataError(f"rows of shapes {self._first} and {shape} cannot share a column")
            changed = 2 if shape[1:] != self._first[1:] else int(shape != self._first)
            self._varying = max(self._varying, varying, changed)
            self._shapes.append(shapes)
        self._items.add(values)

    def describe(self, finish: Finish) -> Description:
        count, first = sum(map(len, self._shapes)), self._first or ()
        if not self._varying:
            return self._items.describe(finish, (count, *first))
        shapes, offsets = np.concatenate(self._shapes), _Offsets(self._new_spool())
        lengths = shapes[:, 0] if self._varying == 1 else shapes.prod(axis=1)
        offsets.add(lengths)
        item_shape = first[1:] if self._varying == 1 else ()
        values = self._items.describe(finish, (int(lengths.sum()), *item_shape))
        description = {"kind": "ragged", "values": values, "offsets": offsets.describe(finish)}
        if self._varying == 2:
            (spool := self._new_spool()).add(shapes)
            description["shapes"] = finish(spool, shapes.shape)
        return description


class _Items:
    """Numbers, text, bytes or JSON values, end to end."""

    def __init__(self, new_spool: Callable[[], Spool]):
        self._new_spool, self._data = new_spool, new_spool()
        self._offsets: _Offsets | None = None
        self._kind: str | None = None
        self._has_values = False

    def add(self, values: NDArray[Any]) -> None:
        kind = _kind_of(values)
        if self._kind not in (None, kind) and 0 in values.shape:
            return
        # An object array without values may be meant for bytes or for JSON.
        is_settled = self._has_values or (self._offsets is not None and kind == "array")
        if self._kind not in (None, kind) and is_settled:
            first, second = ("numbers" if k == "array" else k for k in (self._kind, kind))
            raise DataError(f"some rows hold {first}, others {second}")
        self._kind = kind
        self._has_values |= 0 not in values.shape
        if kind == "array":
            self._data.add(values)
            return
        self._offsets = self._offsets or _Offsets(self._new_spool())
        data, offsets = _flatten(values, kind)
        self._data.add(data[offsets[0] : offsets[-1]])
        self._offsets.add(np.diff(offsets))

    def describe(self, finish: Finish, shape: tuple[int, ...]) -> Description:
        if self._offsets is None:
            return {"kind": "array", "file": finish(self._data, shape)}
        data, offsets = finish(self._data, (self._data.size,)), self._offsets.describe(finish)
        return {"kind": self._kind, "data": data, "offsets": offsets, "shape": list(shape)}


def _kind_of(values: NDArray[Any]) -> str:
    if values.dtype.kind != "O":
        return "text" if values.dtype.kind == "T" else "array"
    if isinstance(values, JsonColumn):
        return "json"
    return "json" if values.size and not isinstance(values.flat[0], bytes) else "bytes"


def _flatten(values: NDArray[Any], kind: str) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    if kind == "text" or isinstance(values, JsonColumn):
        return flatten_text(values)
    items = values.reshape(-1).tolist()
    if kind == "json":
        try:
            return flatten_text(JsonColumn.from_array(items))
        except DataError as error:
            raise DataError(f"{_ONLY_VALUES}: {error}") from None
    for item in items:
        if not isinstance(item, bytes):
            raise DataError(f"{_ONLY_VALUES}, and bytes cannot share a column with {excerpt(item)}")
    return np.frombuffer(b"".join(items), np.uint8), np.cumsum([0, *map(len, items)])
