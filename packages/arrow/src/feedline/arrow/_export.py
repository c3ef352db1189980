"""The rows of files as Arrow tables of their stored types, for writing them to another file."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from feedline.arrow._buffers import null_mask, validate
from feedline.arrow._casts import cast_array, map_leaf_types, with_text_for_times, writable_type
from feedline.arrow._columns import Columns, FileBatch
from feedline.arrow._fields import children_of, is_text, plain, plain_type
from feedline.arrow._to_arrow import arrow_schema, to_arrow
from feedline.arrow._to_numpy import Converter
from feedline.schema import DataError, Hashed, Schema


class ArrowExport:
    """A column keeps its stored type and its nulls, unless `types=` or `defaults=` changes them."""

    def __init__(self, columns: Columns, parse_times: bool):
        self.columns = columns
        self._functions: dict[str, Callable[[Any], Any]] = {}
        """What is done to each column that does not go through its feature."""
        self._stored_text: set[str] = set()
        """The columns of text that nothing changes."""
        fields = []
        for name, converter in columns.converters.items():
            field = self._stored_field(name, parse_times)
            if field is not None and converter.default is None:
                self._functions[name] = partial(cast_array, kind=field.type)
                if is_text(plain_type(field.type)):
                    self._stored_text.add(name)
            elif field is not None and (fill := _fill_value(converter, field.type)) is not None:
                self._functions[name] = partial(_filled, fill=fill)
            else:
                field = arrow_schema(Schema({name: converter.feature})).field(0)
            fields.append(field.with_name(name))
        self.schema = pa.schema(fields)
        # Metadata, such as that of pandas or GeoParquet, describes one file as a whole.
        first, *others = columns.files
        if not others and self.schema.equals(first.schema):
            self.schema = self.schema.with_metadata(first.schema.metadata or {})

    def _stored_field(self, name: str, parse_times: bool) -> Any:
        """Return the field that holds the column in all files, or None if its type is declared."""
        stored, files = self.columns.stored_names[name], self.columns.files
        if (common := self.columns.fields.get(stored)) is None:
            return None
        field = files[0].schema.field(stored)
        if not all(file.schema.field(stored).equals(field, check_metadata=True) for file in files):
            field = pa.field(name, map_leaf_types(common.type), metadata=common.metadata)
        if files[0].times_are_text:
            return field if parse_times else field.with_type(with_text_for_times(field.type))
        return field.with_type(writable_type(field.type))

    def blocks(self) -> Iterator[Any]:
        return (pa.Table.from_arrays(arrays, schema=self.schema) for arrays in self.arrays())

    def arrays(self, as_codes: bool = False) -> Iterator[list[Any]]:
        """Yield the columns of each block. With `as_codes`, text may come as a dictionary."""
        with closing(self.columns.batches(self.schema.names, as_codes)) as batches:
            for batch in batches:
                with batch.file.reading():
                    arrays = [self._array(name, batch, as_codes) for name in self.schema.names]
                yield arrays

    def _array(self, name: str, batch: FileBatch, as_codes: bool) -> Any:
        array = batch.data.column(self.columns.stored_names[name])
        is_coded = isinstance(array, pa.DictionaryArray) and is_text(array.type.value_type)
        if as_codes and is_coded and name in self._stored_text:
            validate(array.dictionary)  # The codes are checked as they are used.
            return array
        function = self._functions.get(name) or partial(
            _through_feature, self.columns.converter(name, batch)
        )
        array = batch.convert(name, array, function)
        for chunk in getattr(array, "chunks", [array]):
            validate(chunk)
        return array


def _through_feature(converter: Converter, array: Any) -> Any:
    """Convert the array as the reader does, but keep nulls apart from NaN and empty text."""
    column, feature = converter(array), converter.feature
    if isinstance(column, np.ndarray) and column.ndim == 1:
        column = np.ma.MaskedArray(column)
        if converter.default is None and not isinstance(feature, Hashed):
            column.mask = null_mask(plain(array))
    return to_arrow({"": column}, {"": feature})[0]


def _fill_value(converter: Converter, kind: Any) -> Any:
    """Return the column's default as a scalar of its stored type, or None if that cannot be."""
    if children_of(kind) or types.is_dictionary(kind) or isinstance(kind, pa.BaseExtensionType):
        return None
    try:
        null = pa.nulls(1, kind)
        fill = cast_array(_through_feature(converter, null), kind)
        null.fill_null(fill[0])  # Arrow cannot fill every type.
        filled, wanted = np.asarray(converter(fill)), np.asarray(converter(null))
        return fill[0] if np.array_equal(filled, wanted) else None
    except (DataError, pa.ArrowException):
        return None


def _filled(array: Any, fill: Any) -> Any:
    return cast_array(array, fill.type).fill_null(fill)
