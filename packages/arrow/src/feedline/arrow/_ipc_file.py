"""One Arrow IPC file. Its chunks are its record batches, unless they depend on each other."""

import io
import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa
from pyarrow import types

from feedline.arrow._chunked_file import (
    ChunkedFile,
    Layout,
    NullCounts,
    digest_of,
    gaps_in,
    schema_from_bytes,
)
from feedline.arrow._ipc_headers import Header, is_file_format, read_headers
from feedline.arrow._tensors import row_major, row_major_schema

_USUAL_COMPRESSION = 3
_SAMPLE_BYTES, _STREAM_BUFFER_BYTES = 1024, 4 << 20


class IpcFile(ChunkedFile):
    kind, chunk_word = "Arrow IPC", "batch"
    is_validated = True

    def describe(self) -> Layout:
        with self.opened() as raw:
            schema, chunks = _chunks_in(raw)
            is_cut_stream = len(chunks) > 1 and not is_file_format(raw)
            raw.seek(raw.seek(0, os.SEEK_END) // 2)
            sample = raw.read(_SAMPLE_BYTES)
        lengths = [sum(header.rows for header in chunk) for chunk in chunks]
        null_counts = _null_counter(schema, chunks)
        gaps = "".join(gaps_in(field, null_counts) for field in schema)
        headers = [header for chunk in chunks for header in chunk]
        digest = digest_of(json.dumps(headers).encode() + sample)
        sizes = _row_bytes(schema, headers)
        bounds = [*(each.start for each in headers), headers[-1].stop] if is_cut_stream else []
        shared = schema_from_bytes(row_major_schema(schema).serialize().to_pybytes())
        return Layout(shared, lengths, sizes, gaps, [], digest, bounds)

    def null_counts(self, name: str) -> NullCounts:
        with self.opened() as raw:
            return _null_counter(*_chunks_in(raw))(name)

    def decode(
        self, raw: Any, numbers: range, names: Sequence[str], rows: int, coded: Collection[str]
    ) -> Iterator[Any]:
        is_file = not self.layout.bounds and is_file_format(raw)
        if self.layout.bounds:
            raw = _cut_stream(raw, self.layout.bounds, numbers)
        elif not is_file and self.contents.mapped is None:  # All its bytes are needed, in order.
            raw = io.BufferedReader(raw, _STREAM_BUFFER_BYTES)
        file = open_ipc(raw, sorted(map(self.schema.get_field_index, names)))
        batches = map(file.get_batch, numbers) if is_file else file
        for batch in _joined(batches) if len(numbers) > 1 else map(_validated, batches):
            for start in range(0, batch.num_rows, rows):
                yield row_major(batch.slice(start, rows))


def _cut_stream(raw: Any, bounds: Sequence[int], numbers: range) -> Any:
    """Return a stream of the schema and the dictionaries, followed by only some of the batches."""
    preamble, start, stop = bounds[0], bounds[numbers.start], bounds[numbers.stop]
    data = pa.allocate_buffer(preamble + stop - start)
    for place, part in ((0, memoryview(data)[:preamble]), (start, memoryview(data)[preamble:])):
        raw.seek(place)
        if raw.readinto(part) != len(part):
            raise OSError("a batch is incomplete")
    return pa.BufferReader(data)


def _validated(batch: Any) -> Any:
    batch.validate(full=True)
    return batch


def _joined(batches: Iterable[Any]) -> Any:
    return pa.Table.from_batches(list(map(_validated, batches))).combine_chunks().to_batches()


def _chunks_in(raw: Any) -> tuple[Any, list[list[Header]]]:
    """Return the schema, and the headers of each chunk."""
    schema, headers = open_ipc(raw).schema, read_headers(raw)
    count = sum(len(_arrays_of(kind)) for kind in schema.types)
    if any(len(header.nodes) != count for header in headers):
        raise OSError("a batch has other columns than the schema")
    # What lies between the batches of a stream changes a dictionary for all that follow.
    are_separate = is_file_format(raw) or all(a.stop == b.start for a, b in pairwise(headers))
    return schema, [[header] for header in headers] if are_separate else [headers]


def open_ipc(raw: Any, fields: list[int] | None = None) -> Any:
    opener = pa.ipc.open_file if is_file_format(raw) else pa.ipc.open_stream
    raw.seek(0)
    options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=fields is not None)
    return opener(raw, options=options)


def each_batch(file: Any) -> Iterable[Any]:
    if isinstance(file, pa.ipc.RecordBatchFileReader):
        yield from map(file.get_batch, range(file.num_record_batches))
    else:
        yield from file


def _arrays_of(kind: Any) -> list[Any]:
    """Return the types of the arrays that a column is stored as, depth first."""
    kind = getattr(kind, "storage_type", kind)
    children = (kind.field(number).type for number in range(kind.num_fields))
    return [kind, *(each for child in children for each in _arrays_of(child))]


def _null_counter(schema: Any, chunks: list[list[Header]]) -> Callable[[str], NullCounts]:
    """Return what gives a column's numbers of nulls by its name."""
    arrays = list(map(_arrays_of, schema.types))
    firsts = accumulate(map(len, arrays), initial=0)
    places = dict(zip(schema.names, zip(firsts, arrays, strict=False), strict=True))
    return lambda name: _null_counts(chunks, *places[name])


def _null_counts(chunks: list[list[Header]], first: int, arrays: list[Any]) -> NullCounts:
    # These hold nulls that their own count does not show.
    hiding = types.is_dictionary, types.is_null, types.is_union, types.is_run_end_encoded
    if any(test(kind) for kind in arrays for test in hiding):
        return [[None] for _ in chunks]
    own = range(first, first + len(arrays))
    return [[sum(header.nodes[n][1] for header in chunk) for n in own] for chunk in chunks]


def _row_bytes(schema: Any, headers: list[Header]) -> list[int]:
    """The lengths of the arrays tell the size of numbers. Text shares what is left of the file."""
    arrays = [_arrays_of(kind) for kind in schema.types]
    lengths = iter([sum(h.nodes[n][0] for h in headers) for n in range(sum(map(len, arrays)))])
    sizes = [sum(next(lengths) * (_width(kind) or 8) for kind in own) for own in arrays]
    has_text = [any(not _width(kind) and not kind.num_fields for kind in own) for own in arrays]
    total = sum(h.stored_bytes * (_USUAL_COMPRESSION if h.is_compressed else 1) for h in headers)
    share = max(total - sum(sizes), 0) // max(sum(has_text), 1)
    rows = max(sum(header.rows for header in headers), 1)
    return [-(-(size + share * text) // rows) for size, text in zip(sizes, has_text, strict=True)]


def _width(kind: Any) -> int:
    """Return the bytes of one value, or 0 if that varies."""
    if types.is_struct(kind) or types.is_fixed_size_list(kind):
        return 1
    try:
        return 0 if types.is_dictionary(kind) else max(int(kind.bit_width) // 8, 1)
    except ValueError:
        return 0
