"""What the name of a file or folder says about whether it is data."""

import re
from collections.abc import Sequence
from enum import IntEnum
from itertools import filterfalse

from feedline.core.files._compression import COMPRESSION_SUFFIXES

# Hugging Face's Hub may add a hash of the shard's contents.
SHARD_NUMBER = re.compile(r"-(?P<index>\d+)-of-(?P<count>\d+)(-[0-9a-f]{16})?(?=\.|$)")

_LEFTOVER_FILE = re.compile(
    r"""
    (\.|~\$).*              # hidden, or the lock beside an open spreadsheet
    | _[^.]*                # Spark's _SUCCESS, _metadata and _committed_123
    | .*+((?<=_\$folder\$)|(?<=\._COPYING_))  # Hadoop's, sought only at the end
    | cache-.*\.arrow       # what Hugging Face's map() leaves
    """,
    re.VERBOSE | re.DOTALL,
)
_LEFTOVER_FOLDER = re.compile(
    r"""
    \..*
    | __MACOSX | __pycache__ | @eaDir | lost\+found
    | _temporary | _tmp(\..*)? | _spark_metadata | _impala_insert_staging | __magic[^=]*
    | _(SCRATCH|DYN)[\d.]+ | _task_tmp\..* | _logs     # Hive's and MapReduce's
    | _delta_log | _symlink_format_manifest
    | data-[0-9a-f]{16}     # the rows of feedline's own cache
    """,
    re.VERBOSE | re.DOTALL,
)
_DESCRIPTION = re.compile(
    r"""
    (readme|licen[cs]e|copying|notice|authors|citation|changelog|version|makefile|dockerfile
     |manifest|success|done|lock|(md5|sha\d+)sums?)([-_][a-z]+)?
    | [^.]*-manifest        # SageMaker's, beside each channel
    | (_.*|dataset_(dict|infos)|features|state|manifest|schema)\.json
    | (.*[-_.])?(config|info|meta|metadata|params|stats)\.json
    """,
    re.VERBOSE,
)
_PART = re.compile(
    r"""
    part[-_]([mr]-)?\d[^.]*(\.c\d+)?    # Spark and MapReduce
    | \d{4,}_\d+(_[^.]*)?               # Hive, Trino, Athena and Redshift
    | [^.]*-\d+-of-\d+                  # Beam and TensorFlow
    """,
    re.VERBOSE,
)
# A rotated file, a piece or an unfinished download, or a compression that is not read.
_UNREAD_ENDING = re.compile(r"\.(\d+|part\d*|crdownload|br|deflate|lz4|lzo|snappy)$")


class Fit(IntEnum):
    """How surely a name is that of a reader's data. A folder gives its files of the best fit."""

    SURE = 0
    """It has one of the reader's suffixes, or is a numbered part with none."""
    JSON = 1
    """It ends in .json, as files that describe the data beside them do too."""
    NO_SUFFIX = 2
    UNREAD = 3
    """It may hold rows, but is read only by name, as `a.csv.1` and `a.csv.snappy` are."""


def fit_of(name: str, suffixes: Sequence[str]) -> Fit | None:
    """Return how well a file's name fits a reader, or `None` if it is not that reader's data."""
    plain = uncompressed_name(name).lower()
    if _DESCRIPTION.fullmatch(plain):
        return None
    unsharded = SHARD_NUMBER.sub("", plain)
    if unsharded.endswith(tuple(suffixes)) or name.lower().endswith(tuple(suffixes)):
        return Fit.JSON if unsharded.endswith(".json") else Fit.SURE
    if _PART.fullmatch(plain):
        return Fit.SURE
    if "." not in plain:
        return Fit.NO_SUFFIX
    if (ending := _UNREAD_ENDING.search(plain)) is None:
        return None
    return Fit.UNREAD if fit_of(plain[: ending.start()], suffixes) is Fit.SURE else None


def is_description(name: str) -> bool:
    """Whether a file says something about the data beside it, such as README or state.json."""
    return bool(_DESCRIPTION.fullmatch(uncompressed_name(name).lower()))


def is_leftover(name: str, is_folder: bool) -> bool:
    """Whether a program made this for its own use."""
    return bool((_LEFTOVER_FOLDER if is_folder else _LEFTOVER_FILE).fullmatch(name))


def without_leftover_files(names: list[str]) -> list[str]:
    return list(filterfalse(_LEFTOVER_FILE.fullmatch, names))


def is_partition(folder: str) -> bool:
    return "=" in folder[1:]


def is_set_aside(folder: str) -> bool:
    """Whether Spark and pyarrow would pass over a folder, as they do `_old`. Others read it."""
    return folder.startswith("_") and not is_partition(folder)


def uncompressed_name(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(COMPRESSION_SUFFIXES) else name
