"""Writing Parquet and Arrow IPC, a few blocks at a time."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, Protocol

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from feedline.arrow._features import FEATURE_KEY
from feedline.arrow._to_arrow import arrow_schema, as_table
from feedline.arrow._write_packing import packing_options, size_of
from feedline.arrow._write_parts import join_parquet
from feedline.core.extend import available_cpus, map_in_order, stored_blocks
from feedline.schema import DataError, Image, Schema

_GROUP_BYTES, _BYTES_OF_A_COLUMN = 32 << 20, 256 << 10
_LEAST_GROUP_BYTES, _LEAST_GROUP_ROWS = 8 << 20, 1 << 15
_LEAST_BATCH_BYTES = 6 << 20  # A file of smaller batches is slower to shuffle.
_MOST_THREADS = 8  # Each has two row groups in memory.


class Rows(Protocol):
    """A dataset, or an export of its source: blocks of masked arrays, or Arrow tables."""

    @property
    def schema(self) -> Any: ...

    def blocks(self) -> Iterable[Any]: ...


def write_parquet(
    rows: Rows,
    path: str | os.PathLike[str],
    *,
    utc: tuple[str, ...] = (),
    images: Mapping[str, Image] = {},
) -> None:
    """Write a Parquet file.

    `utc` names the columns of times that have a zone, and `images` those whose bytes are images.
    """
    schema, tables = arrow_tables(rows, utc, images)
    # Each group has dictionaries of its own, so one of few rows packs badly.
    groups = _groups(tables, _LEAST_GROUP_BYTES, _LEAST_GROUP_ROWS)
    first = next(groups, None) or pa.Table.from_batches([], schema)
    encode = partial(_as_parquet, options=packing_options(first, images))
    threads = min(available_cpus(), _MOST_THREADS)
    with open(path, "wb") as file, closing(groups):
        join_parquet(map_in_order(encode, chain([first], groups), threads), file)


def _as_parquet(table: Any, options: dict[str, Any]) -> Any:
    sink = pa.BufferOutputStream()
    try:
        writer = ParquetWriter(
            sink, table.schema, write_page_checksum=True, write_page_index=False, **options
        )
    except pa.ArrowNotImplementedError as error:
        raise DataError(f"{error} Leave that column out, or write Arrow.") from None
    with writer:
        writer.write_table(table)
    return sink.getvalue()


def write_arrow(
    rows: Rows,
    path: str | os.PathLike[str],
    *,
    utc: tuple[str, ...] = (),
    images: Mapping[str, Image] = {},
) -> None:
    """Write an uncompressed IPC file, which can be read in place. Options as for Parquet."""
    schema, tables = arrow_tables(rows, utc, images)
    options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
    with (
        pa.OSFile(os.fspath(path), "wb") as file,
        pa.ipc.new_file(file, schema, options=options) as writer,
    ):
        for table in _whole_batches(tables, schema):
            writer.write_table(table)


def _whole_batches(tables: Iterable[Any], schema: Any) -> Iterator[Any]:
    last_row = pa.Table.from_batches([], schema)
    for group in _groups(tables, _LEAST_BATCH_BYTES, 1):
        # A file can extend a dictionary but not replace it, so each starts with the last one.
        extended = pa.concat_tables([last_row, group]).unify_dictionaries()
        table = extended.slice(last_row.num_rows).combine_chunks()
        yield table
        last_row = table.slice(table.num_rows - 1)


vars(write_parquet).update(input_form="arrow", writes_one_file=True, takes_image_files=True)
vars(write_arrow).update(input_form="arrow", writes_one_file=True, takes_image_files=True)


def arrow_tables(
    rows: Rows, utc: tuple[str, ...], images: Mapping[str, Image] = {}
) -> tuple[Any, Iterator[Any]]:
    """Return the Arrow schema of the rows, and their tables."""
    features = rows.schema
    if isinstance(features, pa.Schema):
        return features, iter(rows.blocks())

    def noted(field: Any) -> Any:
        if field.name in images:
            return field.with_metadata({FEATURE_KEY: Schema({"": images[field.name]}).to_json()})
        return field.with_type(pa.timestamp(field.type.unit, "UTC")) if field.name in utc else field

    schema = pa.schema(map(noted, arrow_schema(features)))
    return schema, (as_table(block, schema) for block in stored_blocks(rows))


def _groups(tables: Iterable[Any], least_bytes: int, least_rows: int) -> Generator[Any, None, None]:
    """Join tables until they have these bytes and rows, or else fill the largest group."""
    held: list[Any] = []
    size = rows = 0
    for table in tables:
        if table.num_rows:
            held.append(table)
            size, rows = size + size_of(table), rows + table.num_rows
        enough = max(least_bytes, _BYTES_OF_A_COLUMN * table.num_columns)
        if size >= _GROUP_BYTES or (size >= enough and rows >= least_rows):
            yield pa.concat_tables(held)
            held, size, rows = [], 0, 0
    if held:
        yield pa.concat_tables(held)
