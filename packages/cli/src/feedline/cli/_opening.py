"""From the command's path and options to a dataset."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from feedline.cli._terminal import Advance, progress
from feedline.core import Dataset, Stream, from_source, read
from feedline.core.extend import find_source
from feedline.core.files import redacted
from feedline.schema import Block, Schema
from feedline.schema.columns import row_count


class Opened(NamedTuple):
    dataset: Dataset
    format: str
    details: dict[str, Any]
    """What the plugin's `inspect` says, if it has one."""
    selected: list[str] | None
    """Columns that were chosen with `select`, since the plugin has no `columns`."""


def open_data(path: str, reading: dict[str, Any], with_details: bool = False) -> Opened:
    options = dict(reading)
    for name in ("columns", "names"):
        if not isinstance(value := options.get(name), str | list | tuple | None):
            raise ValueError(f'{name} is a list, as in -o "{name}=[{value!r}]"')
    plugin = find_source(path, options.pop("format", None))
    reader = plugin.load()
    selected = None if takes(reader, "columns") else options.pop("columns", None)
    for name in options:
        if not takes(reader, name, among_others=True):
            raise ValueError(f"{plugin} has no option {name!r}")
    with progress(f"opening {redacted(path)}"):
        if with_details and hasattr(reader, "inspect"):
            source, details = reader.inspect(path, **options)
        else:
            source, details = read(path, format=f"{plugin.package}:{plugin.name}", **options), {}
    dataset = from_source(source) if selected is None else from_source(source).select(selected)
    return Opened(dataset, plugin.name, details, selected)


def takes(function: Callable[..., Any], name: str, among_others: bool = False) -> bool:
    """Whether it has such a parameter, or with `among_others` a `**options`."""
    parameters = inspect.signature(function).parameters
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
    return name in parameters or (among_others and takes_any)


def known_length(dataset: Dataset) -> int | None:
    with suppress(TypeError):
        return len(dataset)
    return None


class Counted(Stream):
    """A dataset's rows, which report themselves as they pass."""

    def __init__(self, dataset: Dataset, schema: Schema, advance: Advance):
        self._dataset, self.schema, self._advance = dataset, schema, advance
        self.rows = 0

    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        self.rows = 0
        for block in self._dataset.blocks(columns):
            self.rows += (count := row_count(block))
            self._advance(count)
            yield block
