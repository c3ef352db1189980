"""Parquet files as a chunked table."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from feedline.arrow._chunk_source import ChunkSource, filtered_files
from feedline.arrow._chunks import Chunks
from feedline.arrow._columns import ColumnOptions
from feedline.arrow._parquet_file import ParquetGroup
from feedline.arrow._partitions import partitioned
from feedline.core import Dataset, from_source
from feedline.core.extend import reader
from feedline.core.files import Paths
from feedline.schema import FeatureLike

SUFFIXES = (".parquet", ".pq")


@reader
def read_parquet(
    paths: Paths,
    *,
    columns: Iterable[str] | None = None,
    types: Mapping[str, FeatureLike] | FeatureLike | None = None,
    defaults: Mapping[str, Any] | None = None,
    filters: Any = None,
    index: str | os.PathLike[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read Parquet files, a row group at a time. Folders named `key=value` add columns.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        columns: The names to read, in the order wanted. All by default.
        types: Features or dtypes by column, or one for all, in place of the stored types.
        defaults: What nulls become, by column. Such a column may be absent from some files.
        filters: Which rows to read, by their stored values: a list of `(column, op, value)` that
            must all hold, a list of such lists of which one must, or a `pyarrow.compute`
            expression. Folders and row groups in which no row can pass are not read.
        index: A folder that keeps what the files' footers say, for later runs and other ranks.
        storage_options: Passed to fsspec for URLs.

    Raises:
        DataError: A file is damaged, or the files' columns do not agree.

    Example:
        >>> import pyarrow as pa
        >>> from pyarrow.parquet import write_table
        >>> from feedline.arrow import read_parquet
        >>> write_table(pa.table({"age": [31, None, 58]}), "a.parquet")
        >>> read_parquet("a.parquet", defaults={"age": -1}).to_arrays()["age"].tolist()
        [31, -1, 58]
        >>> len(read_parquet("a.parquet", filters=[("age", ">", 40)]))
        1
    """
    inputs, row_filter = filtered_files(paths, SUFFIXES, storage_options, filters)
    group = ParquetGroup(inputs, index)
    partitioned(group.files, inputs.folders)
    chunks = Chunks(group, ColumnOptions(columns, types, defaults), row_filter)
    return from_source(ChunkSource("read_parquet", chunks))
