"""Any number of rows for each row: flat_map, and a map that skips the rows for which it fails."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from feedline.core._internal.engine.regroup import Expander
from feedline.core._internal.plan.chunk import Chunk, join
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.lineage import OPAQUE
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.plan.source import Skipped
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.stages.own_rows import own_rows
from feedline.core._internal.stages.regrouping import RegroupingStage
from feedline.core._internal.stages.user.map import Map, Outputs
from feedline.core._internal.stages.user.results import learnt_schema
from feedline.core._internal.stages.user.user_stage import Call
from feedline.core._internal.workers.calls import Calls, FlatCalls, Outcome, RowSeeds, Work
from feedline.core._internal.workers.sharing import copied_rows
from feedline.core._internal.workers.skipping import SkippingCalls, TransientError
from feedline.core.errors import PipelineError
from feedline.schema import Block, Schema
from feedline.schema.columns import Indices, gather

_RESULTS = "\0results"
"""The column that carries a chunk's results, in its first row, to the stage that spreads them."""


def flat_map(parent: Node, call: Call, outputs: Outputs) -> Node:
    check_rules("flat_map", parent.traits)
    expand = _Expand(own_rows(parent, "flat_map"), "flat_map", call, outputs, skips=False)
    return Flatten(expand, only_skips=False)


def skipping_map(parent: Node, name: str, call: Call, outputs: Outputs) -> Node:
    stage = "map(on_error='skip')"
    check_rules(stage, parent.traits)
    expand = _Expand(own_rows(parent, stage), name, call, outputs, skips=True)
    return Flatten(expand, only_skips=True)


class _Results(NamedTuple):
    chunk: Chunk
    counts: Indices
    skipped: Sequence[Exception]


class _Expand(Map):
    """Calls the function. Its chunks keep their lengths, so that it is read as any `map` is."""

    gives_one_for_each = False

    def __init__(self, parent: Node, name: str, call: Call, outputs: Outputs, skips: bool):
        self.skips = skips
        super().__init__(parent, name, call, outputs)
        if not skips:  # The keys of its rows may be any, and may replace other columns.
            self.lineage = OPAQUE

    def calls_of(self, function: Callable[..., Any]) -> Calls:
        return (SkippingCalls if self.skips else FlatCalls)(function, repr(self))

    def work(self, chunk: Chunk, seeds: RowSeeds | None) -> Work:
        work = super().work(chunk, seeds)
        return work._replace(keeps_state=self.skips and self.keeps_state)

    def derive_traits(self) -> Traits:
        traits = super().derive_traits()
        return traits if self.skips else traits.after(names=None)

    def named(self, result: Any, names: tuple[str, ...], chunk: Chunk) -> Block:
        """Of `flat_map`, a dict is a row, whatever its keys are."""
        if isinstance(result, dict) and not self.skips:
            return result
        return super().named(result, names, chunk)

    def merge(self, chunk: Chunk, outcome: Outcome) -> Chunk:
        assert outcome.counts is not None
        counts, made = outcome.counts, Chunk.empty()
        origins = np.arange(len(chunk)).repeat(counts)
        if len(origins):
            replaces_all = self.inputs is None and chunk.form.kind in ("dict", "labelled")
            others = {} if replaces_all else chunk.block
            block = gather(others, origins) if self.skips else self._repeated(others, origins)
            made = super().merge(Chunk(block, chunk.rows[origins], chunk.form), outcome)
        if made.error:  # Of the row that has a bad result, none of the results may go on.
            done = int(origins[len(made)])
            chunk, counts = chunk.slice(0, done).with_error(made.error), counts[:done]
            made = made.slice(0, int(counts.sum()))
        return with_results(chunk, made, counts, outcome.skipped)

    def _repeated(self, block: Block, origins: Indices) -> Block:
        """The results of one row must not share its other columns, which later code may change."""
        take = {name: gather if name in (self.inputs or ()) else copied_rows for name in block}
        return {name: take[name](column, origins) for name, column in block.items()}


def with_results(chunk: Chunk, made: Chunk, counts: Indices, skipped: Sequence[Exception]) -> Chunk:
    """Return a chunk as long as `chunk`, from which `Flatten` takes the rows of `made`."""
    column: list[Any] = [None] * len(chunk)
    if column:
        column[0] = _Results(made, counts, skipped)
    return chunk.with_block({_RESULTS: column})


class Flatten(RegroupingStage):
    """Spreads the results of its parent's function into rows."""

    name = "flatten"

    def __init__(self, parent: Node, only_skips: bool):
        self.only_skips, self.skipped = only_skips, Skipped()
        super().__init__(parent)

    def derive_schema(self) -> Schema:
        return learnt_schema(self)

    def regrouper(self, context: Pass) -> Expander:
        is_counted = not (context.is_peek or context.skips_unused)
        if is_counted and not any(context.repetitions):
            self.skipped.clear()
        return Expander(partial(_spread, self.skipped if is_counted else Skipped(), context.ranks))

    def __repr__(self) -> str:
        return ""


def _spread(skipped: Skipped, ranks: int, chunk: Chunk) -> tuple[Chunk, Indices]:
    column: Any = chunk.block[_RESULTS]
    parts: list[_Results] = list(filter(None, column))
    for part in parts:
        for error in part.skipped:
            if ranks > 1 and isinstance(error, TransientError):
                raise PipelineError(
                    "this row cannot be skipped before shard: other ranks may have kept it, and "
                    "would then share out other rows. Put shard(even=False) before the map or "
                    f"cache(path) after it, or take such rows out of the data. {error}"
                ) from error
            skipped.add(error)
    counts = np.concatenate([part.counts for part in parts])
    return join([part.chunk for part in parts]), np.arange(len(chunk)).repeat(counts)
