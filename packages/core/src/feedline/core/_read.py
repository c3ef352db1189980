"""read: from a path to the source plugin that understands it."""

import os
from collections.abc import Iterator
from typing import Any

from feedline.core._dataset import Dataset
from feedline.core._internal.overrides import reader
from feedline.core.errors import PluginError
from feedline.core.files import Paths, listed
from feedline.core.sources.foreign import as_source
from feedline.core.sources.nodes import SourceNode


@reader
def read(path: Paths, *, format: str | None = None, **options: Any) -> Dataset:
    """The data at `path`, through the plugin that is named after its suffix or URL scheme.

    A folder or a pattern goes by the files that it holds. `format` names the plugin outright, and
    `options` are passed to it.
    """
    from feedline.core.formats import check_options, find_source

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
    return Dataset(SourceNode(as_source(source, [_local(name) for name in names])))


def _local(name: str) -> str:
    """The file behind a path, or behind a URL such as `sqlite:///shop.db`."""
    return os.path.abspath(os.path.expanduser(name.rpartition("://")[2]))
