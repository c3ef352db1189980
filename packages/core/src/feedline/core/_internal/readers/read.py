"""read: from a path to the source plugin that understands it."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from feedline.core._internal.dataset import Dataset
from feedline.core._internal.overrides import reader
from feedline.core._internal.plugins.installed import Plugin, installed_plugins
from feedline.core._internal.readers.formats import check_options, find_source, option_names
from feedline.core._internal.sources.chunked_node import source_node
from feedline.core._internal.sources.foreign import as_source
from feedline.core.errors import PluginError
from feedline.core.files import (
    Clauses,
    Paths,
    choose_files,
    listed,
    parse_filters,
    partition_values,
    undecided_clauses,
)
from feedline.schema import DataError
from feedline.schema.errors import listing


@reader
def read(
    path: Paths,
    *,
    format: str | None = None,
    split: str | None = None,
    filters: Any = None,
    **options: Any,
) -> Dataset:
    """Return the data at a path, through the plugin that is named after its suffix or URL scheme.

    Args:
        path: A path, pattern, folder, URL or open file, or a list of them. A folder or a pattern
            goes by the files that it holds.
        format: The name of the plugin, where the path does not tell it.
        split: One split of a folder that has several, such as "train", by the names of its files
            or subfolders. A plugin that has an option of this name gets it instead.
        filters: Conditions on columns, such as `[("day", ">=", 2)]`. Parquet and Arrow files take
            them on any column, and other formats on the keys of `key=value` folders.
        options: They are passed to the plugin.

    Raises:
        FormatError: No installed plugin fits, or several do.
        DataError: The folder has several splits and none is chosen, or lacks the chosen one.

    Example:
        >>> import numpy as np
        >>> from feedline.core import read
        >>> np.savez("digits.npz", x=np.zeros((100, 8, 8)), y=np.arange(100) % 10)
        >>> len(read("digits.npz"))
        100
    """
    if isinstance(path, Iterator) and not hasattr(path, "read"):
        path = list(path)
    storage_options = options.get("storage_options") or {}
    plugin = find_source(path, format, storage_options)
    check_options(options, [plugin])
    choices = {"split": split, "filters": filters}
    choices = {name: value for name, value in choices.items() if value is not None}
    options |= {name: choices.pop(name) for name in list(choices) if _has_option(plugin, name)}
    if choices:
        path = _chosen_files(path, plugin, storage_options, **choices)
    source = plugin.load()(path, **options)
    if isinstance(source, Dataset):
        return source
    if not hasattr(source, "schema"):
        raise PluginError(
            f"{plugin} returned a {type(source).__name__}, not a table, a stream or a Dataset"
        )
    names = [os.fsdecode(each) for each in listed(path) if not hasattr(each, "read")]
    return Dataset(source_node(as_source(source), [_local(name) for name in names]))


def _has_option(plugin: Plugin, name: str) -> bool:
    names = option_names(plugin)
    return names is None or name in names


def _chosen_files(
    paths: Paths, plugin: Plugin, storage_options: Any, split: Any = None, filters: Any = None
) -> Paths:
    if split is not None and not (isinstance(split, str) and split):
        raise TypeError(f"split is a name such as 'train', got {split!r}")
    suffixes = [f".{each.name}" for each in installed_plugins() if each.target == plugin.target]
    keep = None if filters is None else partial(_passing, parse_filters(filters), plugin)
    files = choose_files(paths, suffixes, storage_options, split=split, keep=keep)
    return files[0] if len(files) == 1 else files


def _passing(clauses: Clauses, plugin: Plugin, folders: list[list[str]]) -> list[Clauses]:
    keys = dict.fromkeys(key for own in folders for key in partition_values(own))
    if others := [c.column for clause in clauses for c in clause if c.column not in keys]:
        known = f"The keys here are {listing(keys)}" if keys else "There are none here"
        raise DataError(
            f"filters: {others[0]!r} is not the key of a key=value folder, and {plugin} can filter "
            f"only by those. {known}. Use filter_batches on the dataset instead."
        )
    if not any(passing := undecided_clauses(clauses, folders)):
        raise DataError(f"filters: none of the {len(folders):,} files lies in a folder that passes")
    return passing


def _local(name: str) -> str:
    """Return the file behind a path, or behind a URL such as `sqlite:///shop.db`."""
    return os.path.abspath(os.path.expanduser(name.rpartition("://")[2]))
