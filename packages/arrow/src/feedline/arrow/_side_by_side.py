"""Decoding the columns of one large chunk on several threads.

pyarrow can do that too, but its pool follows `OMP_NUM_THREADS`, which torchrun sets to 1.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import accumulate, groupby
from typing import Any

import pyarrow as pa

from feedline.core.extend import read_ahead


def shares_of(sizes: Mapping[str, int], count: int) -> list[list[str]]:
    """Cut the names into at most `count` runs, whose sizes add up about equally."""
    total, ends = sum(sizes.values()) + 1, accumulate(sizes.values())
    middles = {name: end - sizes[name] // 2 for name, end in zip(sizes, ends, strict=True)}
    return [list(own) for _, own in groupby(sizes, lambda name: middles[name] * count // total)]


def side_by_side(streams: Sequence[Iterator[Any]]) -> Generator[Any, None, None]:
    """Yield record batches with the columns of all the streams, each of which gets a thread."""
    if len(streams) == 1:
        yield from streams[0]
        return
    with ExitStack() as cleanup:
        running = [cleanup.enter_context(closing(read_ahead(_after_none(s), 1))) for s in streams]
        for stream in running:
            next(stream)
        yield from aligned(running)


def _after_none(stream: Iterator[Any]) -> Generator[Any, None, None]:
    """Taking the `None` starts a stream's thread, without a wait for its first batch."""
    yield None
    yield from stream


def aligned(streams: Sequence[Iterator[Any]]) -> Generator[Any, None, None]:
    """Yield record batches with the columns of all the streams, whose batches may end anywhere."""
    if len(streams) == 1:
        yield from streams[0]
        return
    streams = [filter(len, stream) for stream in streams]
    left: list[Any] = [None] * len(streams)
    while any(left := [batch or next(own, None) for batch, own in zip(left, streams, strict=True)]):
        if not all(left):
            raise OSError("its columns are not equally long")
        rows = min(map(len, left))
        yield joined([batch.slice(0, rows) for batch in left])
        left = [batch.slice(rows) if len(batch) > rows else None for batch in left]


def joined(parts: Sequence[Any]) -> Any:
    """Return one record batch or table with the columns of several."""
    if len(parts) == 1:
        return parts[0]
    schema = pa.schema([field for part in parts for field in part.schema])
    columns = [column for part in parts for column in part.columns]
    return type(parts[0]).from_arrays(columns, schema=schema)
