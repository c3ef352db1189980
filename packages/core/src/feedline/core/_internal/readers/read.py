"""read: from a path to the source plugin that understands it."""

import inspect
import os
from collections.abc import Iterator
from typing import Any

from feedline.core._internal.dataset import Dataset
from feedline.core._internal.overrides import reader
from feedline.core._internal.readers.formats import check_options, find_source
from feedline.core._internal.readers.plugins import Plugin, installed_plugins
from feedline.core._internal.sources.foreign import as_source
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core.errors import PluginError
from feedline.core.files import Paths, list_files, listed
from feedline.core.files._find import ListedPath


@reader
def read(
    path: Paths, *, format: str | None = None, split: str | None = None, **options: Any
) -> Dataset:
    """Return the data at a path, through the plugin that is named after its suffix or URL scheme.

    Args:
        path: A path, pattern, folder, URL or open file, or a list of them. A folder or a pattern
            goes by the files that it holds.
        format: The name of the plugin, where the path does not tell it.
        split: One split of a folder that has several, such as "train", by the names of its files
            or subfolders. A plugin that has an option of this name gets it instead.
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
    if split is not None and _has_splits(plugin):
        options["split"] = split
    elif split is not None:
        path = _files_of_split(path, split, plugin, storage_options)
    source = plugin.load()(path, **options)
    if isinstance(source, Dataset):
        return source
    if not hasattr(source, "schema"):
        raise PluginError(
            f"{plugin} returned a {type(source).__name__}, not a table, a stream or a Dataset"
        )
    names = [os.fsdecode(each) for each in listed(path) if not hasattr(each, "read")]
    return Dataset(SourceNode(as_source(source), [_local(name) for name in names]))


def _has_splits(plugin: Plugin) -> bool:
    """Whether a plugin takes `split` itself, as one with `**options` may."""
    try:
        parameters = inspect.signature(plugin.load()).parameters.values()
    except ValueError:  # It is compiled, with no signature.
        return True
    return any(each.name == "split" or each.kind == each.VAR_KEYWORD for each in parameters)


def _files_of_split(
    paths: Paths, split: str, plugin: Plugin, storage_options: dict[str, Any]
) -> Paths:
    if not isinstance(split, str) or not split:
        raise TypeError(f"split is a name such as 'train', got {split!r}")
    suffixes = [f".{each.name}" for each in installed_plugins() if each.target == plugin.target]
    files: list[ListedPath] = []
    for path in listed(paths):
        if hasattr(path, "read"):
            raise TypeError("split= chooses among the files of a folder, so it needs a path")
        listing = list_files(path, suffixes, storage_options, split=split)
        files += (ListedPath.of(listing, file) for file in listing.files)
    return files[0] if len(files) == 1 else files


def _local(name: str) -> str:
    """Return the file behind a path, or behind a URL such as `sqlite:///shop.db`."""
    return os.path.abspath(os.path.expanduser(name.rpartition("://")[2]))
