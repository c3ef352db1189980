"""What the footer of a Parquet file says about its columns and row groups."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import Any

import pyarrow as pa
from pyarrow import types
from pyarrow.parquet import ParquetReader, ParquetSchema

from feedline.arrow._chunked_file import POOL, Statistics, digest_of, schema_from_bytes
from feedline.arrow._fields import is_binary, is_text, plain_type
from feedline.arrow._tensors import row_major_schema

_FIRST_GUESS_BYTES = 4096
"""It decides which bytes a digest covers, so it can never change."""
_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}
_DICTIONARY_BYTES = 1 << 20
"""Writers give up on a dictionary that has grown to about this size."""
_COUNTING_WRITERS = ("parquet-cpp-arrow", "parquet-mr")
"""They count an empty list among the nulls. For others, it might pass for an item."""
_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}


def read_footer(raw: Any) -> "Footer":
    """Fetch little more than the footer, where pyarrow would fetch at least 64 KiB."""
    size = raw.seek(0, os.SEEK_END)
    raw.seek(max(size - _FIRST_GUESS_BYTES, 0))
    tail = raw.read(_FIRST_GUESS_BYTES)
    length = int.from_bytes(tail[-8:-4], "little") + 8
    if tail.endswith(b"PAR1") and len(tail) < length <= size:
        raw.seek(size - length)
        tail = raw.read(length - len(tail)) + tail
    reader = ParquetReader(POOL)
    reader.open(pa.BufferReader(tail), arrow_extensions_enabled=True)
    return Footer(reader.metadata, row_major_schema(reader.schema_arrow), digest_of(tail))


@lru_cache(maxsize=16)
def _columns_of(serialized: bytes) -> tuple[Any, list[range], dict[str, range]]:
    """Return a schema, and the leaves of its columns in order and by name.

    A leaf is a flat Parquet column. A nested Arrow column is stored as several.
    """
    schema = schema_from_bytes(serialized)
    ends = list(accumulate(map(_leaf_count, schema.types)))
    ranges = list(map(range, [0, *ends], ends))
    return schema, ranges, dict(zip(schema.names, ranges, strict=True))


class Footer:
    def __init__(self, metadata: Any, schema: Any, digest: str):
        # `metadata.schema` would make a cycle, which keeps the footer until the collector runs.
        self.digest, self._stored = digest, ParquetSchema(metadata)
        self.metadata, self.size = metadata, metadata.serialized_size
        self.schema, self._ranges, self._leaves = _columns_of(schema.serialize(POOL).to_pybytes())

    @property
    def groups(self) -> list[Any]:
        return list(map(self.metadata.row_group, range(self.metadata.num_row_groups)))

    def leaves(self, names: Iterable[str]) -> list[int]:
        return [leaf for name in names for leaf in self._leaves[name]]

    def _columns(self, group: Any, name: str) -> list[Any]:
        return list(map(group.column, self._leaves[name]))

    def int96_names(self) -> list[str]:
        stored = [self._stored.column(leaf).physical_type for leaf in range(len(self._stored))]
        if "INT96" not in stored:
            return []
        return [
            name for name, own in self._leaves.items() if "INT96" in stored[own.start : own.stop]
        ]

    def null_counts(self, name: str) -> list[list[int | None]]:
        leaves = [self._stored.column(leaf) for leaf in self._leaves[name]]
        may_have_nulls = any(leaf.max_definition_level for leaf in leaves)
        return [
            list(map(_null_count, self._columns(group, name)))
            if may_have_nulls and group.num_rows
            else [0]
            for group in self.groups
        ]

    def items(self, name: str) -> list[int | None]:
        """Return the number of items in each row group, if all its lists are full of values."""
        leaves = [self._stored.column(leaf) for leaf in self._leaves.get(name, ())]
        is_list = [leaf.max_repetition_level for leaf in leaves] == [1]
        if not (is_list and (self.metadata.created_by or "").startswith(_COUNTING_WRITERS)):
            return [None] * self.metadata.num_row_groups
        columns = [self._columns(group, name)[0] for group in self.groups]
        return [each.num_values if _null_count(each) == 0 else None for each in columns]

    def row_bytes(self) -> list[int]:
        """Return about how much memory a row of each column takes, in the widest row group."""
        groups = [group for group in self.groups if group.num_rows]
        if not groups:
            return [0] * len(self._ranges)
        # A short last row group has more overhead for each row, and would mislead.
        usual = max(group.num_rows for group in groups) // 2
        widest = max(groups, key=lambda group: group.total_byte_size / max(group.num_rows, usual))
        sizes = (sum(_decoded_bytes(widest.column(leaf)) for leaf in own) for own in self._ranges)
        return [-(-size // widest.num_rows) for size in sizes]

    def stored_bytes(self, numbers: Iterable[int], names: Iterable[str]) -> int:
        groups, leaves = map(self.metadata.row_group, numbers), self.leaves(names)
        return sum(group.column(leaf).total_compressed_size for group in groups for leaf in leaves)

    def has_codes(self, number: int, name: str) -> bool:
        """Whether a text column of a row group is best read as a dictionary and codes."""
        if name not in self._leaves or not is_text(self.schema.field(name).type):
            return False
        (column,) = self._columns(self.metadata.row_group(number), name)
        if not _is_coded(column):
            return False
        # pyarrow puts each entry into a hash table, which takes as long as several rows of text.
        entry_bytes = 4 + (_usual_length(column) or 4)
        entries = (column.total_uncompressed_size - 2 * column.num_values) / entry_bytes
        return bool(4 * entries <= column.num_values)

    def dictionary_bytes(self, number: int, name: str) -> int:
        """Return the stored size of the dictionary of a column that `has_codes`."""
        (column,) = self._columns(self.metadata.row_group(number), name)
        return int(column.data_page_offset - column.dictionary_page_offset)

    def statistics(self, name: str) -> list[Statistics]:
        kind = plain_type(self.schema.field(name).type)
        columns = [self._columns(group, name)[0] for group in self.groups]
        if kind.num_fields:
            return [Statistics()] * len(columns)
        return [Statistics(_null_count(each), _bounds(each.statistics, kind)) for each in columns]


def _null_count(column: Any) -> int | None:
    statistics = column.statistics
    return statistics.null_count if statistics is not None and statistics.has_null_count else None


def _bounds(statistics: Any, kind: Any) -> tuple[Any, Any] | None:
    if statistics is None or not statistics.has_min_max:
        return None
    # A bound may be text that was cut inside a character, or a day that Python has no date for.
    with suppress(ValueError, TypeError, OverflowError, KeyError, pa.ArrowException):
        if types.is_timestamp(kind):
            unit = _UNITS[json.loads(statistics.logical_type.to_json())["timeUnit"]]
            raw = pa.array([statistics.min_raw, statistics.max_raw], pa.timestamp(unit, kind.tz))
            low, high = raw.cast(kind)
            return low, high
        if _has_plain_bounds(kind) and statistics.min <= statistics.max:  # Either may be NaN.
            return pa.scalar(statistics.min, kind), pa.scalar(statistics.max, kind)
    return None


def _has_plain_bounds(kind: Any) -> bool:
    tests = types.is_integer, types.is_float32, types.is_float64, types.is_boolean
    return any(
        test(kind) for test in (*tests, types.is_date32, types.is_decimal, is_text, is_binary)
    )


def _decoded_bytes(column: Any) -> int:
    if "BYTE_ARRAY" not in column.physical_type:
        return int(column.num_values * _VALUE_BYTES.get(column.physical_type, 8))
    size = column.total_uncompressed_size
    if _is_coded(column):  # A dictionary stores each string once.
        size = max(size, _usual_length(column) * column.num_values)
    return int(size + 8 * column.num_values)


def _usual_length(column: Any) -> int:
    """Return the mean length of the bounds, which alone hint at how long strings are, or 0."""
    statistics = column.statistics
    if statistics is None or not statistics.has_min_max:
        return 0
    return (len(statistics.min_raw) + len(statistics.max_raw)) // 2


def _is_coded(column: Any) -> bool:
    is_small = column.total_uncompressed_size < _DICTIONARY_BYTES + 3 * column.num_values
    return bool(column.has_dictionary_page and is_small)


def _leaf_count(kind: Any) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(i).type) for i in range(kind.num_fields)) or 1
