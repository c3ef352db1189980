"""Writing a dataset as Parquet or Arrow IPC, a few blocks at a time."""

import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from feedline.arrow._to_arrow import arrow_schema, to_arrow
from feedline.core import Dataset

_GROUP_BYTES = 32 << 20


def write_parquet(dataset: Dataset, path: str | os.PathLike[str]) -> None:
    schema = arrow_schema(dataset.schema)
    # A dictionary of floats overflows at once, and costs more time than all the rest.
    coded = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with (
        pa.OSFile(os.fspath(path), "wb") as file,
        ParquetWriter(file, schema, use_dictionary=coded, write_page_checksum=True) as writer,
    ):
        for table in _groups(dataset):
            writer.write_table(table)


def write_arrow(dataset: Dataset, path: str | os.PathLike[str]) -> None:
    """Uncompressed, so that it is read in place as a table."""
    with (
        pa.OSFile(os.fspath(path), "wb") as file,
        pa.ipc.new_file(file, arrow_schema(dataset.schema)) as writer,
    ):
        for table in _groups(dataset):
            writer.write_table(table.combine_chunks())


def _groups(dataset: Dataset) -> Iterator[Any]:
    schema, size = dataset.schema, 0
    tables: list[Any] = []
    for block in dataset.blocks():
        tables.append(to_arrow(block, schema))
        if (size := size + tables[-1].get_total_buffer_size()) >= _GROUP_BYTES:
            yield pa.concat_tables(tables)
            tables, size = [], 0
    if tables:
        yield pa.concat_tables(tables)
