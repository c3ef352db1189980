"""Rows from a user's object that has `__len__` and `__getitem__`."""

from functools import partial
from operator import getitem
from typing import Any

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.digest import digest_of_rows
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.reader import Reader, ResumePoint
from feedline.core._internal.plan.source import sampled_rows
from feedline.core._internal.plan.task import Task
from feedline.core._internal.sources.python import PythonSource, by_position
from feedline.core._internal.sources.rows import RowFormat
from feedline.core._internal.workers.calls import RowCalls, Work
from feedline.core._internal.workers.session import Workers
from feedline.core.errors import PipelineError
from feedline.schema.columns import Indices


class IndexableSource(PythonSource):
    def __init__(self, source: Any, row_format: RowFormat, workers: int | None, executor: Any):
        super().__init__(source, row_format)
        self._count = len(source)
        calls = RowCalls(partial(getitem, by_position(source)), repr(self), row_format.convert)
        self.workers = Workers(calls, workers, executor)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        if len(self.source) != self._count:
            raise PipelineError(
                f"{self!r} had {self._count} rows and now has {len(self.source)}. "
                "Make a new dataset when its source changes size."
            )
        return _IndexableReader(self, context)

    def length(self) -> int:
        return self._count

    def settings(self) -> list[Any]:
        # Only plain containers are sampled, since a user's __getitem__ may be slow or random.
        sampled = sampled_rows(self._count).tolist() if self.is_plain else []
        return [
            self.row_format.names,
            self._count,
            digest_of_rows([self.source[i] for i in sampled]),
        ]


class _IndexableReader(Reader):
    def __init__(self, node: IndexableSource, context: Pass):
        self._node, self._session = node, node.workers.session(context)

    def available(self, start: int, stop: int) -> int:
        return min(stop, self._node.length())

    def plan(self, positions: Indices) -> Task:
        return self._session.run(
            Task.done(Chunk({}, positions)),
            len(positions),
            lambda chunk, _: Work(
                (chunk.rows.tolist(),), chunk.rows, None, self._node.row_format.json
            ),
            lambda chunk, outcome: self._node.row_format.chunk(outcome, chunk.rows),
            step=1,
        )

    def chunk_size(self) -> int:
        return self._session.sizer.size

    def tasks_ahead(self) -> int:
        return self._session.tasks_ahead
