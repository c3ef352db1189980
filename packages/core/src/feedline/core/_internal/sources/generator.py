"""Rows from a generator function, an iterable or a one-shot iterator."""

from collections.abc import Generator, Iterator
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np

from feedline.core._internal.engine.threads import close_unless_running
from feedline.core._internal.engine.window import Pulled, Window
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.sources.chance import PassChance, SourceChance
from feedline.core._internal.sources.python import PythonSource, name_of
from feedline.core._internal.sources.recording import HashedChunk, Recording
from feedline.core._internal.sources.rows import RowFormat
from feedline.core._internal.workers.calls import Work, collect
from feedline.core._internal.workers.reachable import holds_a_consumable
from feedline.core._internal.workers.sizing import ChunkSizer
from feedline.core.errors import PipelineError, StateError


class GeneratorSource(PythonSource):
    """Under `shard`, every rank runs it with its random generators set by `seed`."""

    _transients = (*PythonSource._transients, "_last_iterator", "_sizer")

    def __init__(self, source: Any, row_format: RowFormat, seed: int):
        self.chance = SourceChance(source, name_of(source), seed)
        super().__init__(source, row_format)
        self._recording = None
        if isinstance(source, Iterator):
            self._recording = Recording(self._chunks(chain(source)))
        self._peeked: Recording | None = None
        self._has_given_rows = False

    def _begin(self) -> None:
        super()._begin()
        self._last_iterator: object = None
        self._sizer: ChunkSizer | None = None

    def derive_traits(self) -> Traits:
        traits = super().derive_traits().streamed()
        return traits.after(Fact.GENERATED, generator_counters=(self.chance.counter,))

    def can_start_over(self) -> bool:
        return self._recording is None and not holds_a_consumable(self.source)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        recording = self._recording or self._peeked
        if not context.is_peek:
            self._peeked = None
        elif recording is None and not self.can_start_over():
            # Starting over would lose the rows that the peek takes, so the next pass goes on.
            recording = self._peeked = Recording(self._fresh_pass())
        held = self.chance.held_in(context, recording is not None)
        seeds = self.chance.seeds_for(context, held, recording is not None)
        if recording is None:
            chance = PassChance(context, seeds, held, context.is_remembered)
            return _GeneratorReader(self, context, self._fresh_pass(), resume, chance)
        if seeds:
            seeds = recording.seeds = recording.seeds or seeds
        chance = PassChance(context, seeds, held, is_kept=True)
        return _GeneratorReader(self, context, recording.replay(), resume, chance)

    def _fresh_pass(self) -> Generator[HashedChunk, None, None]:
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

    def _chunks(self, rows: Iterator[Any]) -> Generator[HashedChunk, None, None]:
        sizer, first, digest = self._new_sizer(), 0, np.uint64(0)
        if json := self.row_format.json:
            rows = map(json.kept, rows)
        while True:
            work = Work((), np.arange(first, first + sizer.size), None, json)
            digests = np.full(sizer.size + 1, digest)
            outcome = collect(
                lambda collector: collector.add_from(rows),
                work,
                repr(self),
                self.row_format.convert,
                digests,
            )
            sizer.record(outcome)
            chunk = self.row_format.chunk(outcome, work.rows)
            if len(chunk):
                yield HashedChunk(chunk.with_error(None), digests)
            if len(chunk.whole()) < len(work.rows):
                return
            first, digest = first + len(chunk), digests[-1]

    def _new_sizer(self) -> ChunkSizer:
        if self._sizer is None or self._may_be_live:
            self._sizer = ChunkSizer()
        else:
            self._sizer = self._sizer.for_next_pass()
        return self._sizer

    @cached_property
    def _may_be_live(self) -> bool:
        """Whether it may read from a queue or a socket, where rows have to be waited for."""
        return not self.can_start_over()

    def length(self) -> None:
        return None

    def settings(self) -> list[Any]:
        return [self.row_format.names]


class _GeneratorReader(Window):
    """It resumes by replaying. Its resume point is a position and a hash of the rows before it."""

    def __init__(
        self,
        node: GeneratorSource,
        context: Pass,
        chunks: Generator[HashedChunk, None, None],
        resume: ResumePoint,
        chance: PassChance,
    ):
        super().__init__(context)
        self._node, self._chunks, self._expected, self._chance = node, chunks, resume, chance
        self._must_not_draw = context.ranks > 1

    def pull(self) -> Pulled | None:
        if (fresh := self._next_chunk()) is None:
            return None
        (chunk, digests), first = fresh, self.end

        def resume_point(position: int) -> ResumePoint:
            return [position, f"{digests[position - first]:016x}"[:8]]

        position = self._expected[0] if self._expected else first
        if first < position <= first + len(chunk) and resume_point(position) != self._expected:
            raise StateError(
                f"{self._node!r} now gives other rows before row {position} than when the state "
                "was saved, so resuming could repeat some and lose others. Make it give the same "
                "rows each time, with shuffle and random_map for what is random, or start a new "
                "epoch with iterator(epoch=)."
            )
        return Pulled(chunk, resume_point)

    def _next_chunk(self) -> HashedChunk | None:
        fresh, has_drawn = self._chance.run(lambda: next(self._chunks, None))
        if has_drawn and not self._must_not_draw:
            self._node.chance.has_drawn_unseeded = True
        # Once the trainer has a batch, it may be the one that has drawn.
        elif has_drawn and (not self.end or self._node.chance.counter.decides_rows):
            raise self._node.chance.refusal("Leave prefetch out")
        return fresh

    def close(self) -> None:
        super().close()
        close_unless_running(self._chunks)
