"""read: from a path to the source plugin that understands it."""

import os
from collections.abc import Iterator
from typing import Any

from feedline.core._internal.dataset import Dataset
from feedline.core._internal.overrides import reader
from feedline.core._internal.readers.formats import check_options, find_source
from feedline.core._internal.sources.foreign import as_source
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core.errors import PluginError
from feedline.core.files import Paths, listed


@reader
def read(path: Paths, *, format: str | None = None, **options: Any) -> Dataset:
    """Return the data at a path, through the plugin that is named after its suffix or URL scheme.

    Args:
        path: A path, pattern, folder, URL or open file, or a list of them. A folder or a pattern
            goes by the files that it holds.
        format: The name of the plugin, where the path does not tell it.
        options: They are passed to the plugin.

    Raises:
        FormatError: No installed plugin fits, or several do.

    Example:
        >>> import numpy as np
        >>> from feedline.core import read
        >>> np.savez("digits.npz", x=np.zeros((100, 8, 8)), y=np.arange(100) % 10)
        >>> len(read("digits.npz"))
        100
    """
    if isinstance(path, Iterator) and not hasattr(path, "read"):
        path = list(path)
    plugin = find_source(path, format)
    check_options(options, [plugin])
    source = plugin.load()(path, **options)
    if isinstance(source, Dataset):
        return source
    if not hasattr(source, "schema"):
        raise PluginError(
            f"{plugin} returned a {type(source).__name__}, not a table, a stream or a Dataset"
        )
    names = [os.fsdecode(each) for each in listed(path) if not hasattr(each, "read")]
    return Dataset(SourceNode(as_source(source), [_local(name) for name in names]))


def _local(name: str) -> str:
    """Return the file behind a path, or behind a URL such as `sqlite:///shop.db`."""
    return os.path.abspath(os.path.expanduser(name.rpartition("://")[2]))
