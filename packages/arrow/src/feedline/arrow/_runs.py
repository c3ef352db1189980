"""How much a pass in order reads at once: several tiny chunks, one chunk, or a piece of one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types

from feedline.arrow._chunked_file import ChunkedFile
from feedline.schema import ClassLabel, Feature, Hashed, Text

_MOST_SMALL_BYTES, _MOST_SMALL_ROWS = 48 << 20, 1 << 20
_PIECE_BYTES, _PIECE_ROWS = 8 << 20, 1 << 16
_JOINED_BYTES, _MOST_BUNDLED_RUNS = 2 << 20, 32
_CODE_BYTES = 4
_WHOLE_BYTES = 512 << 20
"""The offsets of Arrow's lists and strings have 32 bits, so even a whole chunk has a limit."""


class Run(NamedTuple):
    """Chunks that follow each other in one file, and are read as one."""

    file: int
    chunks: range
    """Their numbers within the file."""
    size: int = 0
    """About how much memory they take."""
    is_large: bool = False
    """Whether it is one chunk that has to be read in pieces."""


def runs_of(file: ChunkedFile, number: int, first: int, names: Sequence[str]) -> Iterator[Run]:
    """Yield the runs of the file with this `number`, from its chunk `first` on."""
    lengths, row_bytes = file.layout.lengths, file.row_bytes(names)
    most_rows = min(_JOINED_BYTES // row_bytes, _PIECE_ROWS)
    if most_rows and len(lengths) > 1:  # The dictionaries of two chunks may differ.
        wanted = set(names)
        most_rows *= not any(has_dictionary(f.type) for f in file.schema if f.name in wanted)
    while first < len(lengths):
        stop, rows = first + 1, lengths[first]
        while most_rows and stop < len(lengths) and rows + lengths[stop] <= most_rows:
            stop, rows = stop + 1, rows + lengths[stop]
        yield Run(number, range(first, stop), rows * row_bytes, _is_large(rows, row_bytes))
        first = stop


def bundles_of(runs: Iterable[Run]) -> list[list[Run]]:
    """Group the runs of small files, whose rows take less time to convert together."""
    bundles: list[list[Run]] = []
    size = 0
    for run in runs:
        size += run.size
        if not bundles or size > 2 * _JOINED_BYTES or len(bundles[-1]) == _MOST_BUNDLED_RUNS:
            bundles.append([])
            size = run.size
        bundles[-1].append(run)
    return bundles


def how_to_decode(
    file: ChunkedFile,
    chunks: range,
    names: Sequence[str],
    features: Mapping[str, Feature],
    is_whole: bool,
) -> tuple[int, list[str]]:
    """Return how many rows to decode at a time, and which columns as dictionaries.

    Only those can be dictionaries whose features are given.
    """
    total, row_bytes = file.row_count(chunks), file.row_bytes(names)
    if len(chunks) > 1:  # Each chunk has dictionaries of its own.
        features = {}
    ids = {name for name, feature in features.items() if isinstance(feature, Hashed | ClassLabel)}
    wanted = [name for name in names if name in ids or type(features.get(name)) is Text]
    coded = file.coded_among(chunks[0], wanted)
    if is_whole or not _is_large(total, row_bytes):
        return max(min(total, _WHOLE_BYTES // row_bytes), 1), coded
    # The text of codes that become ids is never written out, and so takes no room.
    short = ids.intersection(coded)
    row_bytes = file.row_bytes(set(names) - short) + _CODE_BYTES * len(short)
    return max(min(_PIECE_BYTES // row_bytes, _PIECE_ROWS), 1), coded


def _is_large(rows: int, row_bytes: int) -> bool:
    return rows > _MOST_SMALL_ROWS or rows * row_bytes > _MOST_SMALL_BYTES


def has_dictionary(kind: Any) -> bool:
    if type(kind) is pa.DataType:  # Most types are flat, and have no class of their own.
        return False
    kind = getattr(kind, "storage_type", kind)
    children = (kind.field(number).type for number in range(kind.num_fields))
    return types.is_dictionary(kind) or any(map(has_dictionary, children))
