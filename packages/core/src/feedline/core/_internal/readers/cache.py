"""A cache folder as a source in its own right, and as a place to write a dataset."""

import errno
import os
from collections.abc import Iterable

from feedline.core._internal.constructors import from_source
from feedline.core._internal.dataset import Dataset
from feedline.core._internal.engine.driver import read_all
from feedline.core._internal.overrides import reader
from feedline.core._internal.plan.form import DICT
from feedline.core._internal.plan.node import walk
from feedline.core._internal.readers.formats import cache_folder
from feedline.core._internal.store.folder import Store
from feedline.core._internal.store.manifest import MANIFEST
from feedline.core.errors import MissingFileError
from feedline.schema import DataError


@reader
def read_cache(path: str | os.PathLike[str], *, columns: Iterable[str] | None = None) -> Dataset:
    """The rows that `cache(path)` or `feedline convert` stored, even if their source is gone."""
    store = Store(cache_folder(os.fspath(path).removeprefix("file://")))
    if not (store.path / MANIFEST).is_file():
        raise MissingFileError(errno.ENOENT, "No cache has been written here", os.fspath(path))
    if (table := store.open()) is None:
        raise DataError(f"the cache in {path} is damaged or incomplete; write it again")
    return from_source(table) if columns is None else from_source(table).select(columns)


def write_cache(dataset: Dataset, path: str | os.PathLike[str]) -> None:
    store, node = Store(path), dataset._node
    blocks = read_all(node, None, lambda chunk: chunk.block)
    sources = [each.cache_inputs() for each in walk(node)]
    with store.locked():
        # Without a key, `cache(path)` neither takes these rows for its own nor replaces them.
        store.write(
            blocks, dataset.schema, lambda: {"key": None}, sources, lambda: node.traits.form or DICT
        )
