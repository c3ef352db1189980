"""Rows from users' Python objects: indexable ones, generators and one-shot iterators."""

import threading
from collections.abc import Callable, Generator, Iterator
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np

from feedline.core.digest import digest_of_rows
from feedline.core.engine.chunk import Chunk, Task, size_in_bytes
from feedline.core.engine.features import hidden_by_arrays
from feedline.core.engine.node import Columns, Mark, Node, Reader, Traits
from feedline.core.engine.run import Pass, first_elements
from feedline.core.engine.window import Window
from feedline.core.errors import PipelineError
from feedline.core.sources.consumables import holds_a_consumable
from feedline.core.sources.protocols import sampled_rows
from feedline.core.sources.rows import RowFormat, as_row_value
from feedline.core.workers.calls import Outcome, Pace, Request, RowCalls, collect
from feedline.core.workers.pool import Workers
from feedline.schema import Feature, Schema
from feedline.schema.columns import Indices

RECORDING_LIMIT = 64 << 20
PROBED_ROWS = 16


class _PythonSource(Node):
    name = "python"

    def __init__(self, source: Any, row_format: RowFormat, traits: Traits):
        self.source, self.row_format = source, row_format
        self.traits = traits.after(names=row_format.names, form=None, typed=False)

    def schema(self) -> Schema:
        return self._schema

    @cached_property
    def _schema(self) -> Schema:
        return self.row_format.schema(lambda: first_elements(self, PROBED_ROWS))

    def features_as_read(self) -> dict[str, Feature]:
        return hidden_by_arrays(self.row_format.declared)

    def contents(self) -> object:
        from feedline.core.identity import schema_parts

        return self.source, *schema_parts(self.row_format.declared)

    def __repr__(self) -> str:
        return f"GeneratorDataset({getattr(self.source, '__name__', type(self.source).__name__)})"


class IndexableSource(_PythonSource):
    """An object with `__len__` and `__getitem__`, as a table."""

    def __init__(self, source: Any, row_format: RowFormat, workers: int, executor: Any):
        super().__init__(source, row_format, Traits())
        self._count = len(source)
        calls = RowCalls(_Lookup(source), repr(self), as_row_value)
        self.workers = Workers(calls, workers, executor)

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        if len(self.source) != self._count:
            raise PipelineError(
                f"{self!r} had {self._count} rows and now has {len(self.source)}. "
                "Make a new dataset when its source changes size."
            )
        return _IndexableReader(self, context)

    def length(self) -> int:
        return self._count

    def settings(self) -> list[Any]:
        # Only plain containers are sampled: a user's __getitem__ may be slow or random.
        plain = type(self.source) in (list, tuple, range, np.ndarray)
        rows = [self.source[i] for i in sampled_rows(self._count * plain).tolist()]
        return [self.row_format.names, self._count, digest_of_rows(rows)]


class _Lookup:
    def __init__(self, source: Any):
        self.__wrapped__ = source

    def __call__(self, index: int) -> Any:
        return self.__wrapped__[index]


class _IndexableReader(Reader):
    def __init__(self, node: IndexableSource, context: Pass):
        self._node, self._session = node, node.workers.session(context.resources)

    def reach(self, start: int, stop: int) -> int:
        return min(stop, self._node.length())

    def plan(self, positions: Indices) -> Task:
        return self._session.run(
            Task.done(Chunk({}, positions)),
            len(positions),
            lambda chunk, _: Request((chunk.rows.tolist(),), chunk.rows),
            lambda chunk, outcome: self._node.row_format.chunk(outcome, chunk.rows),
        )

    def grain(self) -> int:
        return self._session.grain()

    def ahead(self) -> int:
        return self._session.ahead


class IterableSource(_PythonSource):
    """A generator function, an iterable or a one-shot iterator, as a stream."""

    def __init__(self, source: Any, row_format: RowFormat):
        events = ["generator", "one-shot"] if isinstance(source, Iterator) else ["generator"]
        super().__init__(source, row_format, Traits(is_table=False).after(*events))
        self._recording = (
            _Recording(self._chunks(chain(source))) if isinstance(source, Iterator) else None
        )
        self._peeked: _Recording | None = None
        self._last_iterator: object = None
        self._has_given_rows = False

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        recording = self._recording or self._peeked
        if not context.is_peek:
            self._peeked = None
        elif recording is None and holds_a_consumable(self.source):
            # Starting over would lose the rows that the peek takes, so the next pass goes on.
            recording = self._peeked = _Recording(self._fresh_pass())
        return Window(context, recording.replay() if recording else self._fresh_pass())

    def _fresh_pass(self) -> Generator[Chunk, None, None]:
        rows = iter(self.source if hasattr(type(self.source), "__iter__") else self.source())
        if rows is self._last_iterator:
            raise PipelineError(
                f"{self!r} returned the iterator that an earlier pass has used. Return a new one "
                "each time, or pass the iterator itself so that it is recorded."
            )
        self._last_iterator = rows
        try:
            is_empty = True
            # A loop would call `iter` again for each chunk, which restarts some iterators.
            for chunk in self._chunks(map(next, repeat(rows))):
                is_empty, self._has_given_rows = False, True
                yield chunk
            if is_empty and self._has_given_rows:
                raise PipelineError(
                    f"{self!r} gave rows in an earlier pass, and none now. Open its file or "
                    "iterator inside the function, or pass the iterator itself to be recorded."
                )
        finally:
            if isinstance(rows, Generator):
                rows.close()

    def _chunks(self, rows: Iterator[Any]) -> Generator[Chunk, None, None]:
        pace, first, wanted = Pace(), 0, 0
        outcome = Outcome((), 0, None, 0)
        while outcome.count == wanted:
            wanted = pace.grain
            numbers = np.arange(first, first + wanted)
            outcome = collect(lambda into: into.add_from(rows), numbers, repr(self), as_row_value)
            pace.record(outcome)
            chunk = self.row_format.chunk(outcome, numbers)
            if len(chunk):
                yield Chunk(chunk.block, chunk.rows, chunk.form)
            first += len(chunk.whole())

    def length(self) -> None:
        return None

    def settings(self) -> list[Any]:
        return [self.row_format.names]


class _Recording:
    """Lets a one-shot iterator be read again, for as long as all of it fits in memory."""

    def __init__(self, chunks: Iterator[Chunk]):
        self._next: Callable[[], Chunk | None] = lambda: next(chunks, None)
        self._chunks: list[Chunk] | None = []
        self._count = self._bytes = 0
        self._failure: BaseException | None = None
        self._lock = threading.Lock()

    def replay(self) -> Generator[Chunk, None, None]:
        number = 0
        while (chunk := self._chunk(number)) is not None:
            yield chunk
            number += 1

    def _chunk(self, number: int) -> Chunk | None:
        with self._lock:
            if number < self._count and self._chunks is None:
                raise PipelineError(
                    f"a one-shot iterator of more than {RECORDING_LIMIT >> 20} MiB cannot be read "
                    "twice. Pass the generator function without calling it, or add cache()."
                )
            if number == self._count:
                chunk = self._pull()
                if chunk is None or self._chunks is None:
                    return chunk
            assert self._chunks is not None
            return self._chunks[number].gather(np.arange(len(self._chunks[number])))

    def _pull(self) -> Chunk | None:
        # An iterator that has raised would look finished to the next pass.
        if self._failure:
            raise PipelineError(f"the one-shot iterator broke off: {self._failure!r}")
        try:
            chunk = self._next()
        except BaseException as error:
            self._failure = error
            raise
        if chunk is not None:
            self._count += 1
        if chunk is not None and self._chunks is not None:
            self._bytes += size_in_bytes(chunk.block)
            self._chunks.append(chunk)
            if self._bytes > RECORDING_LIMIT:
                self._chunks = None
        return chunk
