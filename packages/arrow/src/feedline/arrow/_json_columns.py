"""The values of split JSON lines as the columns of a block."""

import copy
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.arrow._columns import Columns, FileBatch
from feedline.arrow._json_values import arrow_array
from feedline.arrow._lines import Split
from feedline.arrow._to_numpy import Converter
from feedline.core import Stacking
from feedline.parse import Reading
from feedline.parse.json_values import Kind, Values
from feedline.schema import Block, Column, DataError, Json, Schema, Tensor, Text
from feedline.schema.casting import cast
from feedline.schema.coercion import GapError, first_fault, gap_value
from feedline.schema.columns import concatenate, dump_json, gather

_LEAST_COLUMNS_AT_ONCE = 8


def column_of(converter: Converter, values: Values) -> Column:
    """Convert values. Those that are plainly of their feature's own kind skip Arrow."""
    feature, default = converter.feature, converter.default
    if isinstance(feature, Json):
        return values.json(b"null" if default is None else dump_json(default))
    if type(feature) is Text and values.are(Kind.STRING):
        return values.strings(gap_value(feature, default) if values.seen & Kind.GAP else "")
    if (numbers := _numbers(converter, values)) is not None:
        return numbers
    array = arrow_array(values, feature if converter.rounding else None)
    return replace(converter, owns_buffers=True, text_as_bytes=True)(array)


def _numbers(
    converter: Converter, values: Values, stacking: Stacking | None = None
) -> NDArray[Any] | None:
    """Return None unless the kernels take all values. The general way then words any error."""
    feature, gap = converter.feature, converter.default if values.seen & Kind.GAP else None
    if _is_number(feature) and isinstance(gap, int | float | None):
        stored = (None, True) if stacking is None else (stacking.dtype, stacking.rounding)
        with suppress(DataError):
            return values.numbers(feature.dtype, gap, not converter.rounding, *stored)
    return None


def _is_number(feature: Any) -> bool:
    return type(feature) is Tensor and not feature.shape and feature.dtype.char in "bBhHiIlLqQfd"


class JsonColumns:
    """The columns of a source: the values of keys, matrices of them, and partitions."""

    def __init__(self, columns: Columns, keys: Sequence[str]):
        self._columns, self._keys, self.schema = columns, frozenset(keys), columns.schema
        self._matrices: dict[str, Stacking] = {}
        self._partitions: dict[str, Column] = {}
        self._number_kinds = {
            name: (each.feature.dtype.str, repr(each.default), each.rounding)
            for name, each in columns.converters.items()
            if columns.stored_names[name] in self._keys and _is_number(each.feature)
        }

    def stacked(self, stacking: Stacking) -> "JsonColumns | None":
        for name in stacking.columns:
            is_number = name in self._number_kinds and name not in self._matrices
            if not (is_number and Reading(self.schema[name]).can_store_as(stacking.dtype)):
                return None
        columns = copy.copy(self)
        columns._matrices = self._matrices | {stacking.name: stacking}
        matrix = Tensor((len(stacking.columns),), stacking.dtype)
        columns.schema = Schema(stacking.placed(self.schema, matrix))
        return columns

    def block(self, split: Split, names: Sequence[str]) -> Block:
        block: Block = {}
        together = self._number_columns(split, names)
        for name in names:
            if name in together:
                block[name] = together[name]
            elif name in self._matrices:
                block[name] = self._matrix(split, self._matrices[name])
            elif self._columns.stored_names[name] in self._keys:
                block[name] = self._column(split, name)
            else:
                block[name] = gather(self._partition(name), split.run.files[split.rows])
        return block

    def _number_columns(self, split: Split, names: Sequence[str]) -> Block:
        """Convert many columns of one kind in one call, and leave the others out."""
        block: Block = {}
        for alike in self._grouped(name for name in names if name not in self._matrices):
            if len(alike) >= _LEAST_COLUMNS_AT_ONCE:
                matrix = self._numbers_of(split, alike)
                block.update(() if matrix is None else zip(alike, matrix.T.copy(), strict=True))
        return block

    def _grouped(self, names: Iterable[str]) -> Iterable[list[str]]:
        """Return the columns of numbers among these, by the way in which they are converted."""
        groups: dict[object, list[str]] = {}
        for name in names:
            if name in self._number_kinds:
                groups.setdefault(self._number_kinds[name], []).append(name)
        return groups.values()

    def _numbers_of(
        self, split: Split, alike: list[str], stacking: Stacking | None = None
    ) -> NDArray[Any] | None:
        values = split.objects.matrix([self._columns.stored_names[name] for name in alike])
        return _numbers(self._columns.converters[alike[0]], values, stacking)

    def _column(self, split: Split, name: str, stacking: Stacking | None = None) -> Any:
        convert: Any = partial(column_of, self._columns.converters[name])
        if stacking is not None:
            convert = partial(_for_matrix, convert, stacking)
        values = split.objects[self._columns.stored_names[name]]
        try:
            return convert(values)
        except DataError as error:
            row, problem = first_fault(convert, values, error)
            message = f"{split.place(row or 0)}, column {name!r}: {problem}"
            if isinstance(problem, GapError):
                message += f". Fill nulls, as with defaults={{{name!r}: 0}}, or declare a float."
            raise DataError(message) from None

    def _matrix(self, split: Split, stacking: Stacking) -> NDArray[Any]:
        groups = list(self._grouped(stacking.columns))
        parts = []
        for alike in groups:
            if (part := self._numbers_of(split, alike, stacking)) is None:
                part = np.stack([self._column(split, name, stacking) for name in alike], axis=1)
            parts.append(part)
        if len(parts) == 1:
            return parts[0]
        places = {name: place for place, name in enumerate(chain.from_iterable(groups))}
        return np.hstack(parts).take([places[name] for name in stacking.columns], axis=1)

    def _partition(self, name: str) -> Column:
        """Return a column that the files do not store, with a row for each file."""
        if name not in self._partitions:
            stored, first = self._columns.stored_names[name], np.zeros(1, np.int64)
            batches = (FileBatch(f.take(first, (stored,)), f, first) for f in self._columns.files)
            rows = [self._columns.block(batch, [name])[name] for batch in batches]
            self._partitions[name] = concatenate(rows)
        return self._partitions[name]


def _for_matrix(convert: Any, stacking: Stacking, values: Values) -> NDArray[Any]:
    column = convert(values)
    try:
        return cast(column, stacking.dtype, rounding=stacking.rounding)
    except DataError as error:
        raise DataError(f"{error}. Give stack() a dtype that holds it.") from None
