"""The base of the stages that call a user's function on rows or on blocks."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from feedline.core._internal.engine.learning import open_typed
from feedline.core._internal.plan.built_in import is_built_in
from feedline.core._internal.plan.chunk import Chunk, collated
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.digest import digest_of_rows
from feedline.core._internal.plan.epochs import EpochCounter
from feedline.core._internal.plan.form import pick
from feedline.core._internal.plan.lineage import Columns, Lineage
from feedline.core._internal.plan.node import Node, RowStage
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint
from feedline.core._internal.plan.task import Task
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.stages.columns.in_memory import in_memory
from feedline.core._internal.stages.user.unread_columns import columns_to_pass, columns_to_read
from feedline.core._internal.workers.calls import (
    BlockCalls,
    Calls,
    Outcome,
    RowCalls,
    RowSeeds,
    Work,
)
from feedline.core._internal.workers.fixed_calls import FixedBlockCalls
from feedline.core._internal.workers.reachable import may_draw_at_random
from feedline.core._internal.workers.session import Workers
from feedline.core._internal.workers.stateful import may_keep_state
from feedline.samplers.keys import derive_key
from feedline.schema import Block, DataError, Feature
from feedline.schema.columns import Indices


class Call(NamedTuple):
    """Which function a stage calls, on what, and where."""

    operations: Any
    """A function, or a list of them."""
    inputs: tuple[str, ...] | None = None
    on_blocks: bool = False
    seed: int | None = None
    workers: int | None = 1
    executor: Any = None


@dataclass(frozen=True)
class _InTurn:
    """Several functions as one. Each gets the results of the one before."""

    operations: tuple[Callable[..., Any], ...]
    is_random: bool

    def __call__(self, *arguments: Any) -> Any:
        shared = arguments[-1:] if self.is_random else ()
        for operation in self.operations:
            result = operation(*arguments)
            arguments = (*result, *shared) if isinstance(result, tuple) else (result, *shared)
        return result


class UserStage(RowStage):
    """A subclass sets `name` and `lineage` first, and gives `merge`."""

    gives_one_for_each = True
    block_rows = 0
    """How many rows each call on blocks must get, if that matters."""
    declared: Mapping[str, Feature] = MappingProxyType({})
    """The features that the user has given for its results."""
    _transients = (*RowStage._transients, "unchanged", "_columns_read", "outruns_the_engine")

    def __init__(self, parent: Node, call: Call):
        operations = call.operations
        self.functions = (
            tuple(operations) if isinstance(operations, list | tuple) else (operations,)
        )
        if not self.functions or not all(map(callable, self.functions)):
            raise TypeError(f"{self.name} needs a function or a list of them, got {operations!r}")
        parent.traits.require(call.inputs or (), self.name)
        self.inputs, self.seed, self._counter = call.inputs, call.seed, EpochCounter()
        # After `batch`, the elements are blocks already.
        self.on_blocks = call.on_blocks and not parent.traits.batch_levels
        self._needs_arrays = self.on_blocks and parent.traits.has_loose_rows
        first, *others = self.functions
        function = _InTurn(self.functions, call.seed is not None) if others else first
        self.workers = Workers(self.calls_of(function), call.workers, call.executor)
        super().__init__(parent)

    def _begin(self) -> None:
        super()._begin()
        self.unchanged: set[str] | None = None
        """The columns that came out as they went in, when the first rows were peeked at."""

    @property
    def takes_any_block(self) -> bool:
        """Whether its chunks are as large as its parent likes, however long they take."""
        return self.on_blocks and not self.block_rows

    @cached_property
    def outruns_the_engine(self) -> bool:
        """A built-in function on arrays in memory may take less time than planning its chunk."""
        is_on_blocks = self.takes_any_block and is_built_in(self.workers.calls.function)
        return is_on_blocks and any(map(in_memory, (self.parent, *self.parent.parents)))

    def calls_of(self, function: Callable[..., Any]) -> Calls:
        if self.block_rows:
            return FixedBlockCalls(function, repr(self))
        return (BlockCalls if self.on_blocks else RowCalls)(function, repr(self))

    def derive_traits(self) -> Traits:
        traits = self.parent.traits.after(is_concurrent=False)
        if self.seed is None:
            return traits
        return traits.randomised(self._counter).after(seeded_maps=traits.seeded_maps + 1)

    def needs(self, columns: Columns) -> Columns:
        if (reads := self._columns_read) is None:
            return super().needs(columns)
        if self.lineage.writes is None:
            return reads  # Its results replace all columns.
        return Lineage(reads, self.lineage.writes).needs(columns)

    @cached_property
    def _columns_read(self) -> Columns:
        return columns_to_read(self.functions[0], self.parent) if self.inputs is None else None

    def arguments(self, chunk: Chunk) -> tuple[Any, ...]:
        """Return a column, or a dict of columns, for each argument of the function."""
        if self.inputs is not None:
            columns = pick(chunk.block, self.inputs, self.name)
            return tuple(columns[name] for name in self.inputs)
        if chunk.form.kind == "dict":
            return (columns_to_pass(self.functions[0], chunk),)
        arranged = chunk.form.arrange(chunk.block)
        return arranged if isinstance(arranged, tuple) else (arranged,)

    def work(self, chunk: Chunk, seeds: RowSeeds | None) -> Work:
        arguments = self.arguments(chunk)
        if self._needs_arrays or (self.on_blocks and not is_built_in(self.workers.calls.function)):
            arguments = tuple(map(collated, arguments))
        return Work(arguments, chunk.rows, seeds)

    def merge(self, chunk: Chunk, outcome: Outcome) -> Chunk:
        """Return the chunk with what the function made of all its rows."""
        raise NotImplementedError

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        if self._needs_arrays:
            parent = open_typed(context, self.parent, self.needs(columns), resume, any_lengths=True)
        else:
            parent = context.open(self.parent, self.needs(columns), resume)
        return _Called(parent, self, context, self._key(context))

    def _key(self, context: Pass) -> int | None:
        if self.seed is None:
            return None
        # Two random stages with one seed must not draw alike, nor the batches of two ranks.
        traits = self.parent.traits
        rank = traits.rank if traits.share.num_shards == 1 else 0
        return derive_key(context.key("map", self.seed), traits.seeded_maps, rank)

    @cached_property
    def keeps_state(self) -> bool:
        return may_keep_state(self.user_code())

    @cached_property
    def may_draw(self) -> bool:
        return may_draw_at_random(self.user_code())

    def user_code(self) -> object:
        return self.workers.calls.function

    def __repr__(self) -> str:
        first = self.functions[0]
        return f"{self.name}({getattr(first, '__name__', type(first).__name__)})"


class _Called(ForwardingReader):
    def __init__(self, parent: Reader, stage: UserStage, context: Pass, key: int | None):
        super().__init__(parent)
        self._stage, self._session, self._key = stage, stage.workers.session(context), key
        self._is_on_all_ranks = context.ranks > 1
        self._compares = (
            context.is_peek and stage.lineage.writes is None and stage.gives_one_for_each
        )

    def plan(self, positions: Indices) -> Task:
        seeds = None if self._key is None else (self._key, positions)
        return self._called_on(self.parent.plan(positions), len(positions), seeds)

    def plan_range(self, positions: range) -> Task:
        if self._key is not None:
            return super().plan_range(positions)
        return self._called_on(self.parent.plan_range(positions), len(positions), None)

    def _called_on(self, source: Task, count: int, seeds: RowSeeds | None) -> Task:
        stage = self._stage
        given: dict[int, dict[str, str]] = {}

        def make_work(chunk: Chunk, start: int) -> Work:
            if self._compares:  # Now, since the function may change its arguments.
                given[int(chunk.rows[0])] = _digests(chunk.block)
            work = stage.work(chunk, seeds and (seeds[0], seeds[1][start : start + len(chunk)]))
            return work._replace(is_on_all_ranks=True) if self._is_on_all_ranks else work

        def merge(chunk: Chunk, outcome: Outcome) -> Chunk:
            merged = stage.merge(chunk, outcome)
            if self._compares and not outcome.error:
                same = given[int(chunk.rows[0])].items() & _digests(merged.block).items()
                names = (
                    {name for name, _ in same}
                    if merged.form.kind in ("dict", "labelled")
                    else set()
                )
                stage.unchanged = names if stage.unchanged is None else stage.unchanged & names
            return merged

        step = (stage.block_rows or None) if stage.on_blocks else 1
        return self._session.run(source, count, make_work, merge, step)

    def chunk_size(self) -> int:
        offered, measured = self.parent.chunk_size(), self._session.sizer.size
        if self._stage.outruns_the_engine:
            return max(offered, min(measured, 2 * offered))
        return offered if self._stage.takes_any_block else min(offered, measured)

    def tasks_ahead(self) -> int:
        return max(self.parent.tasks_ahead(), self._session.tasks_ahead)


def _digests(block: Block) -> dict[str, str]:
    """Return a digest of each column that is an array."""
    digests = {}
    for name, column in block.items():
        with suppress(DataError):
            if isinstance(array := collated(column), np.ndarray):
                digests[name] = f"{array.dtype} {digest_of_rows(array)}"
    return digests
