"""From the command's path and options to a dataset."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NamedTuple

from feedline.core import Dataset, from_source, read
from feedline.core.extend import find_source


class Opened(NamedTuple):
    dataset: Dataset
    format: str
    details: dict[str, Any]
    """What the plugin's `inspect` says, if it has one."""
    selected: list[str] | None
    """Columns that were chosen with `select`, since the plugin has no `columns`."""


def open_data(
    path: str,
    reading: dict[str, Any],
    with_details: bool = False,
    copy: IO[bytes] | None = None,
    first_rows: int | None = None,
) -> Opened:
    """Open `path` with the command's options, or else a `copy` of its contents.

    If only the `first_rows` will be read, a reader that has `infer_rows` looks no further.
    """
    options = dict(reading)
    for name in ("columns", "names"):
        if not isinstance(value := options.get(name), str | list | tuple | None):
            raise ValueError(f'{name} is a list, as in -o "{name}=[{value!r}]"')
    plugin = find_source(path, options.pop("format", None), options.get("storage_options"))
    reader = plugin.load()
    selected = None if takes(reader, "columns") else options.pop("columns", None)
    choices = options.keys() & {"split", "filters"}  # `read` has these for any plugin.
    for name in options:
        if name not in choices and not takes(reader, name, or_any=True):
            raise ValueError(f"{plugin} has no option {name!r}")
    if first_rows is not None and takes(reader, "infer_rows"):
        options.setdefault("infer_rows", first_rows)
    if copy is not None:
        copy.seek(0)
    if with_details and hasattr(reader, "inspect") and not choices:
        source, details = reader.inspect(copy or path, **options)
    else:
        source = read(copy or path, format=f"{plugin.package}:{plugin.name}", **options)
        details = {}
    dataset = from_source(source) if selected is None else from_source(source).select(selected)
    return Opened(dataset, plugin.name, details, selected)


def takes(function: Callable[..., Any], name: str, or_any: bool = False) -> bool:
    """Whether the function has this parameter. With `or_any`, a `**options` counts too."""
    parameters = inspect.signature(function).parameters
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
    return name in parameters or (or_any and takes_any)


def known_length(dataset: Dataset) -> int | None:
    with suppress(TypeError):
        return len(dataset)
    return None
