"""Bytes to typed columns. Nothing here opens a file or knows where its bytes came from."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feedline.parse._cells import Problem, Rows, last_field, split_row
    from feedline.parse._dialect import Dialect
    from feedline.parse._fields import Reading
    from feedline.parse._parser import Fault, Field, Layout, Matrix, RowParser, Survey, survey
    from feedline.parse._scan import MAX_ROW_BYTES, count_lines, find_rows
    from feedline.parse._survey import Kind

__all__ = [
    "MAX_ROW_BYTES",
    "Dialect",
    "Fault",
    "Field",
    "Kind",
    "Layout",
    "Matrix",
    "Problem",
    "Reading",
    "RowParser",
    "Rows",
    "Survey",
    "count_lines",
    "find_rows",
    "last_field",
    "split_row",
    "survey",
]


def _load(name: str) -> Any:
    """The CSV parser is loaded on first use, since the other formats do without it."""
    if name in __all__:
        for part in ("._cells", "._dialect", "._scan", "._survey", "._fields", "._parser"):
            if hasattr(module := import_module(part, __name__), name):
                return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # or else any misspelt name would pass
    __getattr__ = _load
