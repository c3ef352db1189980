"""read_text."""

import os
from collections.abc import Mapping
from typing import Any, Literal

from feedline.core import Dataset, from_source
from feedline.core.extend import reader
from feedline.core.files import Paths, find_files, partition_columns
from feedline.csv._columns import Columns
from feedline.csv._header import TEXT_COLUMN
from feedline.csv._kept import Kept
from feedline.csv._opened import OpenedFiles
from feedline.csv._opening import open_text_files
from feedline.parse import Reading
from feedline.schema import Text


@reader
def read_text(
    paths: Paths,
    *,
    encoding: str | None = None,
    compression: str | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    threads: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
    index: bool | str | os.PathLike[str] = True,
) -> Dataset:
    r"""Read text files as a table whose column `text` has a row for each line, blank ones too.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        encoding: Needed unless the text is UTF-8 or has a byte-order mark.
        compression: "gzip", "zlib", "bz2", "xz", "zstd", "zip" or "none". By default detected.
        on_error: "skip" leaves out lines that are not valid UTF-8, and lists them in the dataset's
            `skipped`. The dataset is then a stream.
        threads: How many threads read. By default one for each CPU that the process may use.
        storage_options: Passed to fsspec for URLs.
        index: A folder in which to keep the lines' offsets, or their number in each compressed or
            remote file, for later runs and other ranks. With False the files are read as a stream.

    Raises:
        CsvError: A file is not text in this encoding. A line may raise only when it is reached.

    Example:
        >>> from pathlib import Path
        >>> from feedline.csv import read_text
        >>> _ = Path("poem.txt").write_text('To be, or not\n\n"to be"\n')
        >>> read_text("poem.txt").to_arrays()["text"].tolist()
        ['To be, or not', '', '"to be"']
    """
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', got {on_error!r}")
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, got {threads}")
    inputs = find_files(paths, (".txt",), compression, storage_options)
    kept = Kept(inputs, index)
    files = kept.files(["text starts", encoding], lambda: open_text_files(inputs, encoding))
    opened = OpenedFiles(files, [TEXT_COLUMN], threads, on_error == "skip", index)
    partitions = partition_columns(inputs, taken={TEXT_COLUMN})
    readings = {TEXT_COLUMN: Reading(Text())}
    columns = Columns([TEXT_COLUMN, *partitions], readings, opened.positions, partitions)
    return from_source(opened.source(columns))
