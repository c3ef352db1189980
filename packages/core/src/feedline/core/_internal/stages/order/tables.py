"""Making a table of a stream, for a stage that reads in any order."""

import numpy as np

from feedline.core._internal.engine.driver import own_pass, read_all
from feedline.core._internal.plan.chunk import Chunk, collated
from feedline.core._internal.plan.form import pick
from feedline.core._internal.plan.node import Length, Node, Stage, walk
from feedline.core._internal.plan.rules import check_rules, other_fix
from feedline.core._internal.plan.traits import Fact
from feedline.core._internal.sources.chunked_node import ChunkedNode
from feedline.core._internal.stages.order.kept_rows import KeptRows
from feedline.core._internal.stages.order.take import Take
from feedline.core._internal.stages.user.encoded import unasked_cache
from feedline.core._internal.stages.verdicts import Filter
from feedline.core.errors import PipelineError
from feedline.schema import Column, TextColumn
from feedline.schema.columns import Indices, concatenate

_FEW_ELEMENTS = 10_000


def as_table(node: Node, stage: str, keeps_chunks: bool = False) -> Node:
    """Return the same elements as a table, without ever storing what user code has made.

    A filter becomes a list of rows, and chunks are counted. Any other stream is cached, before the
    user code in it. So are the rows that a filter keeps of a chunked source, which a scattered
    order would otherwise have to hold whole, unless the stage `keeps_chunks`.
    """
    check_rules(stage, node.traits)
    return _table_of(node, stage, keeps_chunks, {})


def with_counted_chunks(root: Node) -> Node:
    """Return the pipeline with each chunked source as a table, and nothing cached or listed."""
    rebuilt: dict[Node, Node] = {}
    for node in walk(root, lambda each: each.traits.is_table or not each.traits.is_chunked):
        if node.traits.is_table or not node.traits.is_chunked:
            rebuilt[node] = node
        elif isinstance(node, ChunkedNode):
            rebuilt[node] = node.as_table()
        else:
            table = node.with_parents(*(rebuilt[parent] for parent in node.parents))
            is_short = isinstance(node, Take) and node.traits.takes[-1] <= _FEW_ELEMENTS
            rebuilt[node] = _ShortTake(table, node) if is_short and table.traits.is_table else table
    return rebuilt[root]


class _ShortTake(Stage):
    """Finds its length by reading the same rows in order, since counting would read all files."""

    def __init__(self, table: Node, in_order: Node):
        self._in_order = in_order
        super().__init__(table)

    def length(self) -> Length:
        if (known := self._in_order.length()) is not None:
            return known
        count = self.traits.takes[-1]
        with own_pass(skips_unused=True) as context:
            return context.open(self._in_order, frozenset()).available(max(count - 1, 0), count)

    def chunk_bounds(self) -> Indices | None:
        return self.parent.chunk_bounds()


def _table_of(node: Node, stage: str, keeps_chunks: bool, known: dict[Node, Node]) -> Node:
    traits = node.traits
    if traits.is_table:
        return node
    if node in known:
        return known[node]
    is_worth_a_copy = isinstance(node, Filter) and traits.is_chunked and not keeps_chunks
    can_be_cached = not (traits.is_endless or Fact.USER_RESULTS in traits.history)
    if isinstance(node, ChunkedNode):
        table: Node = node.as_table()
    elif can_be_cached and (is_worth_a_copy or not traits.is_indexable):
        table = unasked_cache(node)
    else:
        parents = [_table_of(parent, stage, keeps_chunks, known) for parent in node.parents]
        if isinstance(node, Filter) and not node.within_batches and not traits.is_endless:
            assert isinstance(parents[0], Stage)
            table = KeptRows(parents[0])
        else:
            table = node.with_parents(*parents)
    if not table.traits.is_table:
        label = repr(node) or repr(node.parents[0])
        raise PipelineError(
            f"{stage} needs random access, which the rows of {label} do not "
            f"have. Put {stage} before it{other_fix(stage)}, or put cache() after it, which keeps "
            "the results of your functions for all epochs."
        )
    known[node] = table
    return table


def read_column(node: Node, name: str, stage: str) -> Column:
    """Return one whole column of a table, for a stage that chooses rows by their values."""

    def column_of(chunk: Chunk) -> Column:
        return pick(chunk.block, [name], stage)[name]

    parts = list(read_all(node, frozenset([name]), column_of, skips_unused=True))
    if not parts:
        return np.empty(0)
    column = concatenate(parts)
    return column if isinstance(column, TextColumn) else collated(column, name)
