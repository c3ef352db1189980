"""What plugins and sibling packages build on: stages, sources, readers and adapters."""

from typing import TYPE_CHECKING

from feedline.core._internal.adapters import (
    chunks_of,
    is_in_source_order,
    sharded,
    source_of,
    substitute,
)
from feedline.core._internal.engine.cpus import available_cpus
from feedline.core._internal.engine.cursor import Cursor
from feedline.core._internal.engine.loader import LoaderPass
from feedline.core._internal.engine.threads import map_in_order, read_ahead
from feedline.core._internal.overrides import VARIABLE as OVERRIDE_VARIABLE
from feedline.core._internal.overrides import Override, reader, set_override_provider
from feedline.core._internal.plan.chunk import collated, size_in_bytes
from feedline.core._internal.plan.digest import digest_of_rows
from feedline.core._internal.plan.encoded import Encoded
from feedline.core._internal.plan.form import Form
from feedline.core._internal.plan.source import (
    Skipped,
    Source,
    Stacking,
    Stream,
    Table,
    sampled_rows,
)
from feedline.core._internal.plugins.installed import (
    PROVIDERS,
    SOURCES,
    WRITERS,
    Plugin,
    choose_plugin,
    installed_plugins,
)
from feedline.core._internal.plugins.suffixes import format_of_name
from feedline.core._internal.readers.formats import check_options, find_source
from feedline.core._internal.readers.row_index import RowIndex, RowsInFile
from feedline.core._internal.readers.saved_index import index_rows
from feedline.core._internal.readers.survey import (
    fact_keeper,
    file_fingerprints,
    survey_files,
    survey_threads,
)
from feedline.core._internal.sources.borrowed import BorrowedRows
from feedline.core._internal.sources.chunked import ChunkedTable
from feedline.core._internal.sources.foreign import as_source, conform
from feedline.core._internal.store.manifest import is_cache
from feedline.core._lazy import lazy_names
from feedline.core._progress import progress_bar
from feedline.core._transient import HasTransients

if TYPE_CHECKING:
    from feedline.core._internal.readers.file_chunks import FileChunks
    from feedline.core._internal.stages.user.transform import RowError, Transform
    from feedline.core._internal.store.folder import Store
    from feedline.core._internal.store.row_buffer import RowBuffer
    from feedline.core._internal.store.table import StoredTable
    from feedline.core._internal.workers.shipping import pickle_by_value
    from feedline.core._internal.writing.output import Output
    from feedline.core._internal.writing.rows import MaskedText, stored_blocks

__all__ = [
    "OVERRIDE_VARIABLE",
    "PROVIDERS",
    "SOURCES",
    "WRITERS",
    "BorrowedRows",
    "ChunkedTable",
    "Cursor",
    "Encoded",
    "FileChunks",
    "Form",
    "HasTransients",
    "LoaderPass",
    "MaskedText",
    "Output",
    "Override",
    "Plugin",
    "RowBuffer",
    "RowError",
    "RowIndex",
    "RowsInFile",
    "Skipped",
    "Source",
    "Stacking",
    "Store",
    "StoredTable",
    "Stream",
    "Table",
    "Transform",
    "as_source",
    "available_cpus",
    "check_options",
    "choose_plugin",
    "chunks_of",
    "collated",
    "conform",
    "digest_of_rows",
    "fact_keeper",
    "file_fingerprints",
    "find_source",
    "format_of_name",
    "index_rows",
    "installed_plugins",
    "is_cache",
    "is_in_source_order",
    "map_in_order",
    "pickle_by_value",
    "progress_bar",
    "read_ahead",
    "reader",
    "sampled_rows",
    "set_override_provider",
    "sharded",
    "size_in_bytes",
    "source_of",
    "stored_blocks",
    "substitute",
    "survey_files",
    "survey_threads",
]

# Reading a file needs none of these.
_HOMES = {
    "FileChunks": "._internal.readers.file_chunks",
    "MaskedText": "._internal.writing.rows",
    "Output": "._internal.writing.output",
    "RowBuffer": "._internal.store.row_buffer",
    "RowError": "._internal.stages.user.transform",
    "Store": "._internal.store.folder",
    "StoredTable": "._internal.store.table",
    "Transform": "._internal.stages.user.transform",
    "pickle_by_value": "._internal.workers.shipping",
    "stored_blocks": "._internal.writing.rows",
}

if not TYPE_CHECKING:
    __getattr__, __dir__ = lazy_names(__name__, _HOMES)
