"""What plugins and sibling packages build on."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline.core._dataset import Dataset
from feedline.core._internal.overrides import VARIABLE as OVERRIDE_VARIABLE
from feedline.core._internal.overrides import Override, reader, set_override_provider
from feedline.core.adapters import source_of
from feedline.core.digest import digest_of_rows
from feedline.core.engine import chunk as _chunk
from feedline.core.engine.chunk import Form, collated, size_in_bytes
from feedline.core.engine.node import WHOLE
from feedline.core.engine.threads import default_threads as available_cpus
from feedline.core.engine.threads import map_in_order, read_ahead
from feedline.core.formats import (
    check_options,
    find_source,
    format_of_name,
    is_cache,
)
from feedline.core.plugins import PROVIDERS, SOURCES, WRITERS, Plugin
from feedline.core.plugins import choose as choose_plugin
from feedline.core.plugins import installed as installed_plugins
from feedline.core.sources.foreign import as_source, conform
from feedline.core.sources.protocols import Skipped, Source, Stacking, Stream, Table, sampled_rows
from feedline.core.store import Store as _Store
from feedline.core.store import StoredTable
from feedline.core.transient import HasTransients
from feedline.core.workers.shipping import by_value as _by_value
from feedline.schema.columns import row_count

__all__ = [
    "OVERRIDE_VARIABLE",
    "PROVIDERS",
    "SOURCES",
    "WHOLE",
    "WRITERS",
    "Dataset",
    "Form",
    "HasTransients",
    "Override",
    "Plugin",
    "Skipped",
    "Source",
    "Stacking",
    "Store",
    "StoredTable",
    "Stream",
    "Table",
    "as_source",
    "available_cpus",
    "check_options",
    "choose_plugin",
    "collated",
    "conform",
    "digest_of_rows",
    "find_source",
    "format_of_name",
    "installed_plugins",
    "is_cache",
    "is_in_source_order",
    "map_in_order",
    "pickle_by_value",
    "read_ahead",
    "reader",
    "sampled_rows",
    "set_override_provider",
    "size_in_bytes",
    "source_of",
    "substitute",
]


def pickle_by_value(value: object) -> bytes:
    return _by_value(value, value)


def is_in_source_order(dataset: Dataset) -> bool:
    """Whether no random stage, `shard` or `batch` is part of the dataset."""
    traits = dataset._node.traits
    return not (traits.counters or traits.batch_levels or traits.share != WHOLE)


def substitute(dataset: Dataset) -> Dataset:
    """The same rows, marked as not real, so that `cache(path)` never stores them at `path`."""
    dataset._node.is_mocked = True
    return dataset


class Store(_Store):
    def write(self, blocks: Iterable[Any], schema: Any, notes: Any) -> StoredTable:
        chunks = (
            b if isinstance(b, _chunk.Chunk) else _chunk.Chunk(b, np.arange(row_count(b)))
            for b in blocks
        )
        return super().write(chunks, schema, notes)

    def open_or_write(self, accept: Any, blocks: Any, schema: Any, notes: Any) -> StoredTable:
        chunks = (_chunk.Chunk(b, np.arange(row_count(b))) for b in blocks)
        return super().open_or_write(accept, chunks, schema, notes)
