"""Finding files and reading their bytes: local or remote, compressed or not."""

from typing import TYPE_CHECKING

from feedline.core._lazy import lazy_names
from feedline.core.files._compression import COMPRESSION_SUFFIXES
from feedline.core.files._filters import Clauses, Condition, parse_filters, undecided_clauses
from feedline.core.files._find import FoundFiles, Paths, choose_files, find_files, listed
from feedline.core.files._index_path import index_path
from feedline.core.files._inputs import Input
from feedline.core.files._listing import Listing, list_files
from feedline.core.files._local import MappedFile
from feedline.core.files._mapped import read_files
from feedline.core.files._memory import available_memory
from feedline.core.files._partitions import PartitionColumn, partition_columns, partition_values
from feedline.core.files._permissions import allowed_mode
from feedline.core.files._seekable import Seekable
from feedline.core.files._splits import SPLIT_WORD
from feedline.core.files._urls import redacted

if TYPE_CHECKING:
    from feedline.core.files._http import download
else:
    __getattr__, __dir__ = lazy_names(__name__, {"download": "._http"})

__all__ = [
    "COMPRESSION_SUFFIXES",
    "SPLIT_WORD",
    "Clauses",
    "Condition",
    "FoundFiles",
    "Input",
    "Listing",
    "MappedFile",
    "PartitionColumn",
    "Paths",
    "Seekable",
    "allowed_mode",
    "available_memory",
    "choose_files",
    "download",
    "find_files",
    "index_path",
    "list_files",
    "listed",
    "parse_filters",
    "partition_columns",
    "partition_values",
    "read_files",
    "redacted",
    "undecided_clauses",
]
