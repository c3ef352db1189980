"""read: from a path to the source plugin that understands it."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from feedline.core._constructors import from_source
from feedline.core._dataset import Dataset
from feedline.core.errors import MissingFileError
from feedline.core.files import Paths
from feedline.core.formats import find_source
from feedline.core.plugins import (
    FormatError,
    Plugin,
    PluginError,
    installed,
)
from feedline.core.standins import stand_in
from feedline.schema.errors import listing


def read(path: Paths, *, format: str | None = None, **options: Any) -> Dataset:
    """The data at `path`, through the plugin that is named after its suffix or URL scheme.

    A folder or a pattern goes by the files that it holds. `format` names the plugin outright, and
    `options` are passed to it.
    """
    if isinstance(path, Iterator) and not hasattr(path, "read"):
        path = list(path)
    if (mocked := stand_in(path, options)) is not None:
        _check_options(options, _possible_sources(path, format))
        return mocked
    plugin = find_source(path, format)
    _check_options(options, [plugin])
    source = plugin.load()(path, **options)
    if not (isinstance(source, Dataset) or hasattr(source, "schema")):
        raise PluginError(
            f"{plugin} returned a {type(source).__name__}, not a table, a stream or a Dataset"
        )
    return from_source(source)


def _possible_sources(path: Paths, format: str | None) -> list[Plugin]:
    """A mocked folder does not exist, and so does not show which plugin would read it."""
    with suppress(FormatError, MissingFileError):
        return [find_source(path, format)]
    return installed()


def _check_options(options: Iterable[str], plugins: list[Plugin]) -> None:
    unknown, known = set(options), set()
    for plugin in plugins:
        if not unknown:
            return
        try:
            parameters = list(inspect.signature(plugin.load()).parameters.values())
        except (PluginError, ValueError):  # It is broken, or compiled with no signature.
            return
        if any(each.kind == each.VAR_KEYWORD for each in parameters):
            return
        known |= {each.name for each in parameters[1:]}
        unknown -= known
    if unknown and plugins:
        reader = f"{plugins[0]} has no" if len(plugins) == 1 else "no reader has the"
        theirs = listing(sorted(known), 40)
        raise TypeError(f"{reader} option {listing(sorted(unknown))}. The options are {theirs}.")
