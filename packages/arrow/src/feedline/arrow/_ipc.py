"""Arrow IPC (Feather) files: a table where they can be read in place, and else a chunked one."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from feedline.arrow._chunk_source import ChunkSource, filtered_files
from feedline.arrow._chunks import Chunks
from feedline.arrow._columns import ColumnOptions
from feedline.arrow._file_group import FileGroup
from feedline.arrow._ipc_file import IpcFile
from feedline.arrow._ipc_table import table_in_place
from feedline.arrow._partitions import partitioned
from feedline.core import Dataset, from_source
from feedline.core.extend import reader
from feedline.core.files import Paths
from feedline.schema import FeatureLike

SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")


@reader
def read_arrow(
    paths: Paths,
    *,
    columns: Iterable[str] | None = None,
    types: Mapping[str, FeatureLike] | FeatureLike | None = None,
    defaults: Mapping[str, Any] | None = None,
    filters: Any = None,
    index: str | os.PathLike[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read Arrow IPC (Feather) files or streams. Folders named `key=value` add columns.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        columns: The names to read, in the order wanted. All by default.
        types: Features or dtypes by column, or one for all, in place of the stored types.
        defaults: What nulls become, by column. Such a column may be absent from some files.
        filters: Which rows to read, as for `read_parquet`.
        index: A folder that keeps what opening the files found out, for later runs and other ranks.
        storage_options: Passed to fsspec for URLs.

    Returns:
        A memory-mapped table, or a chunked one if the files cannot be read in place.

    Raises:
        DataError: A file is damaged, or the files' columns do not agree.

    Example:
        >>> import pyarrow as pa
        >>> from pyarrow.feather import write_feather
        >>> from feedline.arrow import read_arrow
        >>> write_feather(pa.table({"n": [1, 2]}), "a.arrow")
        >>> len(read_arrow("a.arrow"))
        2
    """
    inputs, row_filter = filtered_files(paths, SUFFIXES, storage_options, filters)
    group = FileGroup(inputs, IpcFile, index)
    partitioned(group.files, inputs.folders)
    chunks = Chunks(group, ColumnOptions(columns, types, defaults), row_filter)
    table = table_in_place(chunks) if row_filter is None else None
    return from_source(ChunkSource("read_arrow", chunks) if table is None else table)
