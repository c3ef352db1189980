"""A cache folder as a source in its own right, and as a place to write a dataset."""

import errno
import os
from collections.abc import Iterable

from feedline.core._constructors import from_source
from feedline.core._dataset import Dataset
from feedline.core._internal.overrides import reader
from feedline.core.engine.node import WHOLE
from feedline.core.engine.run import chunks, opened
from feedline.core.errors import MissingFileError
from feedline.core.formats import cache_folder
from feedline.core.store import Store
from feedline.schema import DataError


@reader
def read_cache(path: str | os.PathLike[str], *, columns: Iterable[str] | None = None) -> Dataset:
    """The rows that `cache(path)` or `feedline convert` stored, even if their source is gone."""
    store = Store(cache_folder(os.fspath(path).removeprefix("file://")))
    if not (store.path / "manifest.json").is_file():
        raise MissingFileError(errno.ENOENT, "No cache has been written here", os.fspath(path))
    if (table := store.open()) is None:
        raise DataError(f"the cache in {path} is damaged or incomplete; write it again")
    return from_source(table) if columns is None else from_source(table).select(columns)


def write_cache(dataset: Dataset, path: str | os.PathLike[str]) -> None:
    store = Store(path)
    with store.locked(), opened(dataset._node) as reader:
        # Without a key, `cache(path)` neither takes these rows for its own nor replaces them.
        store.write(chunks(reader, WHOLE), dataset.schema, lambda: {"key": None, "inputs": {}})
