"""Arrow tables as blocks, for users."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from feedline.arrow._features import feature_of_field, is_annotated
from feedline.arrow._fields import is_text, merged, observed, plain, without_gaps
from feedline.arrow._to_numpy import Converter
from feedline.schema import Block, Column, DataError, Schema
from feedline.schema.errors import listing


def schema_of(data: Any) -> Schema:
    """Return the features that Arrow data is read as.

    Integers and truth values become float64 where the data has nulls. A schema shows no nulls.

    Args:
        data: An Arrow table, record batch or schema, or an iterable of tables that must all fit.

    Example:
        >>> import pyarrow as pa
        >>> from feedline.arrow import schema_of
        >>> schema_of(pa.table({"age": [31, None]}))["age"].dtype
        dtype('float64')
    """
    if isinstance(data, pa.Schema):
        fields = list(map(without_gaps, data))
    else:
        fields = _common_fields([data] if hasattr(data, "schema") else data)
    schema = Schema()
    for field in fields:
        schema.add_column(field.name, feature_of_field(field))
    return schema


def _common_fields(tables: Iterable[Any]) -> list[Any]:
    fields: list[Any] = []
    for table in tables:
        own = list(map(observed, table.schema, table.columns))
        by_name = {field.name: field for field in own}
        if fields and (odd := by_name.keys() ^ {field.name for field in fields}):
            raise DataError(f"only some of the blocks have the column {listing(sorted(odd))}")
        fields = [merged(field, by_name[field.name]) for field in fields] or own
    return fields


def to_block(data: Any, schema: Mapping[str, Any] | None = None) -> Block:
    """Copy Arrow data into a block of writable columns.

    Args:
        data: An Arrow table or record batch.
        schema: The features of the columns to convert. By default, `schema_of(data)`.

    Raises:
        DataError: A feature cannot hold a value unchanged.

    Example:
        >>> import pyarrow as pa
        >>> from feedline.arrow import to_block
        >>> to_block(pa.table({"n": [1, 2]}))
        {'n': array([1, 2])}
    """
    features = schema_of(data) if schema is None else Schema(schema)
    block = {}
    for name, feature in features.items():
        holds_ids = is_annotated(data.schema.field(name))
        convert = Converter(feature, rounding=schema is not None, holds_ids=holds_ids)
        try:
            block[name] = convert(data.column(name))
        except DataError as error:
            raise DataError(f"column {name!r}: {error}") from None
    return block


def shared_column(array: Any) -> Column:
    """Convert an array for `from_arrays`, which never writes to it and so needs no copy."""
    # Chunks of text may together be too long for offsets of 32 bits.
    array = plain(array.cast(pa.large_string()) if is_text(array.type) else array)
    feature = feature_of_field(observed(pa.field("", array.type), array))
    return Converter(feature, read_only=True, text_as_bytes=True)(array)
