"""Reading a one-shot iterator again."""

import threading
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.chunk import Chunk, size_in_bytes
from feedline.core._internal.sources.chance import Seeds
from feedline.core._internal.workers.sharing import copied_rows
from feedline.core.errors import PipelineError

RECORDING_LIMIT = 64 << 20


class HashedChunk(NamedTuple):
    """Rows of a generator. `digests[i]` is a hash of all its rows before `chunk[i]`."""

    chunk: Chunk
    digests: NDArray[np.uint64]


class Recording:
    """Keeps the chunks of an iterator, for as long as all of them fit in memory."""

    def __init__(self, chunks: Iterator[HashedChunk]):
        self._source = chunks
        self._chunks: list[HashedChunk] | None = []
        self._count = self._bytes = 0
        self._failure: BaseException | None = None
        self._lock = threading.Lock()
        self.seeds: Seeds | None = None
        """Those of the first sharded pass. Its iterator runs only once, so later ones go on."""

    def replay(self) -> Generator[HashedChunk, None, None]:
        number = 0
        while (chunk := self._chunk(number)) is not None:
            yield chunk
            number += 1

    def _chunk(self, number: int) -> HashedChunk | None:
        with self._lock:
            if number < self._count and self._chunks is None:
                raise PipelineError(
                    f"a one-shot iterator of more than {RECORDING_LIMIT >> 20} MiB cannot be read "
                    "twice. Pass the generator function without calling it, or add cache()."
                )
            if number == self._count:
                fresh = self._pull()
                if fresh is None or self._chunks is None:
                    return fresh
            assert self._chunks is not None
            chunk, digests = self._chunks[number]
            copy = copied_rows(chunk.block, np.arange(len(chunk)))
            return HashedChunk(chunk.with_block(copy), digests)

    def _pull(self) -> HashedChunk | None:
        # An iterator that has raised would look finished to the next pass.
        if self._failure:
            raise PipelineError(f"the one-shot iterator broke off: {self._failure!r}")
        try:
            fresh = next(self._source, None)
        except BaseException as error:
            self._failure = error
            raise
        if fresh is not None:
            self._count += 1
        if fresh is not None and self._chunks is not None:
            self._bytes += size_in_bytes(fresh.chunk.block)
            self._chunks.append(fresh)
            if self._bytes > RECORDING_LIMIT:
                self._chunks = None
        return fresh
