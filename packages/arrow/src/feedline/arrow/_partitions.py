"""Folders as Spark, Hive and DuckDB write them: `year=2024/part-0.parquet`."""

import glob
import os
import re
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from feedline.arrow._file import File
from feedline.core.files import Input, Paths, find_files, listed
from feedline.schema import DataError

_NULL = "__HIVE_DEFAULT_PARTITION__"
_VERSIONED = {
    "a Delta": "_delta_log",
    "a Hudi": ".hoodie",
    "an Iceberg": "metadata/*.metadata.json",
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def data_files(
    paths: Paths, suffixes: Sequence[str], storage_options: Mapping[str, Any] | None
) -> tuple[list[Input], list[list[str]]]:
    """Find the files, and for each the folders between it and the path that it was found by."""
    found = [pair for path in listed(paths) for pair in _files_at(path, suffixes, storage_options)]
    return [source for source, _ in found], [folders for _, folders in found]


def _files_at(
    path: Paths, suffixes: Sequence[str], storage_options: Mapping[str, Any] | None
) -> list[tuple[Input, list[str]]]:
    """Leave out the files in a writer's own folders, such as `_temporary`."""
    inputs = find_files(path, suffixes, None, storage_options)
    root = _root(path)
    for kind, sign in _VERSIONED.items():
        if root and glob.glob(sign, root_dir=root):
            raise DataError(
                f"{root} is {kind} table, whose folder also holds deleted and replaced rows. Pass "
                "the list of its current files."
            )
    hidden = re.compile(r"[_.][^=]*")
    found = [(source, _folders(source.name, root)) for source in inputs]
    return [pair for pair in found if not any(map(hidden.fullmatch, pair[1]))] or found


def partitioned(files: Sequence[File], folders: Sequence[list[str]]) -> Sequence[File]:
    """Give the files a column for each `key=value` folder below the one that was named."""
    found = [
        {
            unquote(key): None if value == _NULL else unquote(value)
            for key, equals, value in (f.partition("=") for f in own)
            if key and equals and unquote(key) not in file.names
        }
        for file, own in zip(files, folders, strict=True)
    ]
    values = [(key, value) for own in found for key, value in own.items() if value is not None]
    text_keys = {key for key, value in values if not _INTEGER.fullmatch(value)}
    return [
        _Partition(file, own, text_keys) if own else file
        for file, own in zip(files, found, strict=True)
    ]


def _root(paths: Paths) -> str | None:
    """Return the folder that was named, or in which a pattern begins."""
    if not isinstance(paths, str | os.PathLike):
        return None
    text = os.path.expanduser(os.fspath(paths).removeprefix("file://"))
    if not os.path.exists(text) and (magic := re.search(r"[*?[]", text)):
        return os.path.dirname(text[: magic.start()]) or os.curdir
    return text


def _folders(name: str, root: str | None) -> list[str]:
    """Return the folders between `root` and the file."""
    if root is None:
        return []
    name, root = (re.sub(r"^\w+:/+", "/", text) for text in (name, root))
    folders = os.path.relpath(name, root).split(os.sep)[:-1]
    return [] if os.pardir in folders else folders


class _Partition(File):
    def __init__(self, file: File, values: dict[str, str | None], text_keys: set[str]):
        self._file, self.kind, self.input = file, file.kind, file.input
        self._values = {
            key: pa.scalar(value, pa.string()).cast(pa.string() if key in text_keys else pa.int64())
            for key, value in values.items()
        }
        self.schema = pa.schema([*file.schema, *((k, v.type) for k, v in self._values.items())])
        self.names, self.times_are_text = self.schema.names, file.times_are_text
        self.partition = [[key, value] for key, value in values.items()]

    def fields(self, names: Sequence[str]) -> list[Any]:
        added = [pa.field(k, v.type, not v.is_valid) for k, v in self._values.items() if k in names]
        return self._file.fields([name for name in names if name not in self._values]) + added

    def batches(self, names: Sequence[str]) -> Generator[Any, None, None]:
        own = [name for name in names if name not in self._values] or self._file.names[:1]
        with closing(self._file.batches(own)) as batches:
            for batch in batches:
                for key, value in self._values.items():
                    batch = batch.append_column(key, pa.repeat(value, batch.num_rows))
                yield batch
