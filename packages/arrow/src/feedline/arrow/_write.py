"""Writing Parquet and Arrow IPC, a few blocks at a time."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, Protocol

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from feedline.arrow._features import FEATURE_KEY
from feedline.arrow._to_arrow import arrow_schema, to_arrow
from feedline.core.extend import read_ahead, stored_blocks
from feedline.schema import DataError, Image, Schema

_GROUP_BYTES = 32 << 20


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
    # A dictionary of floats overflows at once, and costs more time than all the rest.
    coded = [f.name for f in schema if not (pa.types.is_floating(f.type) or f.name in images)]
    with pa.OSFile(os.fspath(path), "wb") as file:
        try:
            writer = ParquetWriter(file, schema, use_dictionary=coded, write_page_checksum=True)
        except pa.ArrowNotImplementedError as error:
            raise DataError(f"{error} Leave that column out, or write Arrow.") from None
        with writer:
            for group in read_ahead(_groups(tables), 1):
                writer.write_table(group)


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
        last_row = pa.Table.from_batches([], schema)
        for group in read_ahead(_groups(tables), 1):
            # A file can extend a dictionary but not replace it, so each starts with the last one.
            extended = pa.concat_tables([last_row, group]).unify_dictionaries()
            table = extended.slice(last_row.num_rows).combine_chunks()
            writer.write_table(table)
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
    tables = (to_arrow(block, features) for block in stored_blocks(rows))
    return schema, (_viewed_as(table, schema) if utc or images else table for table in tables)


def _viewed_as(table: Any, schema: Any) -> Any:
    """Unlike a cast, this needs no import of Arrow's compute functions."""
    columns = zip(table.columns, schema.types, strict=True)
    arrays = [
        column if column.type == kind else column.chunk(0).view(kind) for column, kind in columns
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def _groups(tables: Iterable[Any]) -> Generator[Any, None, None]:
    held: list[Any] = []
    size = 0
    for table in tables:
        if table.num_rows:
            held.append(table)
            size += table.get_total_buffer_size()
        if size >= _GROUP_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)
