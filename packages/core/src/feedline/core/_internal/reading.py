"""Reading a dataset without an iterator: all rows at once, or block by block."""

import os
from collections.abc import Generator, Iterable
from typing import Any, Self

import numpy as np

from feedline.core._internal.engine._recycling import recycling
from feedline.core._internal.engine.driver import Driver, Span, own_pass, results, unless_empty
from feedline.core._internal.engine.learning import first_elements, open_typed
from feedline.core._internal.plan.chunk import Chunk, collated, require_same_names
from feedline.core._internal.plan.form import DICT, Form, pick
from feedline.core._internal.plan.node import Node, walk
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.plan.source import Skipped
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.stages.batching.unbatch import unbatched
from feedline.core._internal.stages.columns.in_memory import in_memory
from feedline.core._internal.stages.large_chunks import in_one_chunk
from feedline.core._internal.stages.order.take import Take
from feedline.core._internal.stages.user.flat_map import Flatten
from feedline.core.errors import PipelineError
from feedline.schema import Block, JsonColumn, TextColumn
from feedline.schema.collecting import Collector
from feedline.schema.columns import gather


class NamedColumns(tuple[Any, ...]):
    """A tuple of columns that can also be indexed by their names."""

    _names: dict[str, Any]

    def __getitem__(self, key: Any) -> Any:
        return self._names[key] if isinstance(key, str) else super().__getitem__(key)

    def keys(self) -> Iterable[str]:
        return self._names.keys()

    def values(self) -> Iterable[Any]:
        return self._names.values()

    def items(self) -> Iterable[tuple[str, Any]]:
        return self._names.items()


def _in_form(columns: dict[str, Any], form: Form) -> Any:
    if form.kind not in ("tuple", "pair"):
        return form.arrange(columns)
    named = NamedColumns(columns.values())
    named._names = columns
    return named


def _as_rows(chunk: Chunk, node: Node) -> Chunk:
    for _ in range(node.traits.batch_levels):
        chunk = unbatched(chunk)
    return chunk


def to_arrays(node: Node) -> Any:
    return recycling(lambda: _whole_columns(node))


def _whole_columns(node: Node) -> Any:
    traits = node.traits
    check_rules("to_arrays", traits)
    epochs = traits.epochs(is_look=True)
    first: Chunk | None = None
    columns: dict[str, Collector] = {}
    with own_pass(epoch=epochs.next()) as context:
        finish = unless_empty(lambda chunk: _as_rows(chunk, node))
        reader = in_one_chunk(node, context.open(node, None))
        reader.available(0, 1)  # Until a stream holds a block, it offers one row at a time.
        for span, chunks in Driver(context, reader, finish, traits.share):
            for chunk in filter(len, chunks):
                if first is None:
                    first, count = chunk, _expected_spans(node, span)
                    columns = {name: Collector(part, count) for name, part in chunk.block.items()}
                    continue
                require_same_names([first, chunk])
                for name, part in chunk.block.items():
                    columns[name].add(part)
    epochs.begin_after(context.epoch)
    if first is None:
        # With no rows to learn from, the types of what user code returns stay unknown.
        untyped: Block = {name: np.empty(0) for name in traits.names or ()}
        return _in_form(untyped | node.schema().collate([]), traits.form or DICT)
    whole: Block = {name: column.finish() for name, column in columns.items()}
    return _in_form(collated(whole), first.form)


def _expected_spans(node: Node, span: Span) -> float:
    """Return how many such spans the pass has from this one on, or 1 if that is unknown."""
    # The length after `take` would have the whole source counted, also what is never read.
    is_cut = any(isinstance(each, Take) for each in walk(node))
    total = None if span.is_last or is_cut else node.length()
    return 1 if total is None else (total - span.start) / (span.stop - span.start)


class Blocks:
    """What `Dataset.blocks` returns. After an error, it raises that again."""

    _blocks: Generator[Block, None, None]

    def __init__(
        self,
        node: Node,
        names: tuple[str, ...] | None,
        keeps_bytes: bool = False,
        own_rows: bool = False,
        read_only: bool = False,
    ):
        check_rules("write" if own_rows else "blocks", node.traits)
        node.traits.require(names or (), "blocks")
        if read_only and (held := in_memory(node)):
            # A writer goes over each value once, so blocks that fit the cache gain it nothing.
            views = held.views(_chosen(held.columns, names), scale=4 if own_rows else 1)
            self._blocks = (_for_users(view, keeps_bytes) for view in views)
        else:
            self._blocks = _blocks(node, names, keeps_bytes)
        self._failure: BaseException | None = None
        self._pid: int | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Block:
        if self._failure is not None:
            raise self._failure
        self._pid = self._pid or os.getpid()
        if self._pid != os.getpid():
            raise PipelineError("these blocks were begun before a fork; call blocks() again")
        try:
            return recycling(self._blocks.__next__)
        except StopIteration:
            raise
        except BaseException as error:
            self._failure = error
            raise

    def close(self) -> None:
        self._blocks.close()


def _blocks(
    node: Node, names: tuple[str, ...] | None, keeps_bytes: bool
) -> Generator[Block, None, None]:
    mask = node.traits.mask

    def finish(chunk: Chunk) -> Block:
        rows: dict[str, Any] = _as_rows(chunk, node).block
        block = _for_users(_chosen(rows, names), keeps_bytes)
        if mask is None:
            return block
        if mask not in rows:
            raise PipelineError(
                "without their mask, the rows that pad_remainder adds would count as data; use "
                "the dataset as it is before batch"
            )
        return gather(block, np.flatnonzero(rows[mask]))

    columns = None if names is None else frozenset([*names, *([mask] if mask else [])])
    with own_pass() as context:
        reader = open_typed(context, node, columns, None, any_lengths=True)
        yield from results(Driver(context, reader, unless_empty(finish), node.traits.share))


def _chosen(block: Block, names: tuple[str, ...] | None) -> Block:
    return block if names is None else pick(block, names, "blocks")


def _for_users(block: Block, keeps_bytes: bool) -> Block:
    kept = (TextColumn, JsonColumn) if keeps_bytes else ()
    return {
        name: column if isinstance(column, kept) else collated(column, name)
        for name, column in block.items()
    }


def element_spec(node: Node) -> Any:
    form = node.traits.form or first_elements(node).form
    return _in_form(node.schema().spec(node.traits.leading), form)


def skipped(root: Node) -> Skipped:
    reports: dict[int, Skipped] = {}
    for node in walk(root):
        if isinstance(node, SourceNode | Flatten):
            report = node.skipped if isinstance(node, Flatten) else node.source.skipped
            if report:
                reports[id(report)] = report
    places = [place for report in reports.values() for place in report.places]
    return Skipped(sum(report.count for report in reports.values()), places)
