"""User functions on rows or blocks: map and random_map."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from feedline.core.digest import digest_of_rows
from feedline.core.engine.chunk import Chunk, Form, Task, collated, join, pick
from feedline.core.engine.features import carried
from feedline.core.engine.node import (
    Columns,
    EpochCounter,
    Mark,
    Marker,
    Node,
    Reader,
    Relay,
    Traits,
    Transform,
)
from feedline.core.engine.run import Pass, first_elements
from feedline.core.engine.threads import Once
from feedline.core.errors import PipelineError, UserCodeError
from feedline.core.stages.columns import Names, column_names
from feedline.core.workers.calls import BlockCalls, Outcome, Request, RowCalls
from feedline.core.workers.pool import Session, Workers
from feedline.samplers.keys import derive_key
from feedline.schema import Block, Feature, Schema, Tensor, feature_of
from feedline.schema.columns import Indices
from feedline.schema.errors import excerpt, listing

RANDOM_BLOCK_ROWS = 256
_PROBED_ROWS = 16


class _InTurn(NamedTuple):
    """Several functions as one: each gets the results of the one before."""

    operations: tuple[Callable[..., Any], ...]
    random: bool

    def __call__(self, *arguments: Any) -> Any:
        shared = arguments[-1:] if self.random else ()
        for operation in self.operations:
            result = operation(*arguments)
            arguments = (*result, *shared) if isinstance(result, tuple) else (result, *shared)
        return result


class UserStage(Transform):
    """Calls a function on each element, or on blocks of them, and merges in what it returns."""

    runs_user_code = True

    def __init__(
        self,
        parent: Node,
        operations: Any,
        inputs: Names,
        workers: tuple[int, Any],
        on_blocks: bool,
        seed: int | None = None,
    ):
        functions = tuple(operations) if isinstance(operations, list | tuple) else (operations,)
        if not functions or not all(map(callable, functions)):
            raise TypeError(f"{self.name} needs a function or a list of them, got {operations!r}")
        function: Any = (
            functions[0] if len(functions) == 1 else _InTurn(functions, seed is not None)
        )
        self._label = getattr(functions[0], "__name__", type(functions[0]).__name__)
        # A function with a `fingerprint()`, such as a fitted preprocessor, enters saved states.
        self._fingerprints = [f.fingerprint() for f in functions if hasattr(type(f), "fingerprint")]
        self.inputs = None if inputs is None else column_names(inputs)
        parent.traits.require(self.inputs or (), self.name)
        # After `batch`, the elements are blocks already.
        self.on_blocks = on_blocks and not parent.traits.batch_levels
        calls = (BlockCalls if self.on_blocks else RowCalls)(function, repr(self))
        self.workers = Workers(calls, *workers)
        self.seed = seed
        super().__init__(parent)

    def arguments(self, chunk: Chunk) -> tuple[Any, ...]:
        if self.inputs is not None:
            columns = pick(chunk.block, self.inputs, self.name)
            return tuple(columns[name] for name in self.inputs)
        arranged = chunk.form.arrange(chunk.block)
        return arranged if isinstance(arranged, tuple) else (arranged,)

    def merge(self, chunk: Chunk, result: Any) -> Chunk:
        raise NotImplementedError

    def open(self, context: Pass, columns: Columns, mark: Mark) -> Reader:
        parent = context.open(self.parent, self.needs(columns), mark)
        key = None
        if self.seed is not None:
            # Two random stages with one seed must not draw alike, nor two ranks' batches.
            earlier = sum(getattr(node, "seed", None) is not None for node in self.parent.walk())
            own_positions = self.traits.share.num_shards == 1
            key = derive_key(
                context.key("map", self.seed), earlier, self.traits.rank * own_positions
            )
        reader = _Mapped(parent, self, self.workers.session(context.resources), key)
        if key is not None and self.on_blocks:
            return _FixedBlocks(reader, self.traits.share.num_shards)
        return reader

    def contents(self) -> object:
        return self.workers.calls.function

    def __repr__(self) -> str:
        return f"{self.name}({self._label})"


class _Mapped(Relay):
    def __init__(self, parent: Reader, stage: UserStage, session: Session, key: int | None):
        super().__init__(parent)
        self._stage, self._session, self._key = stage, session, key

    def plan(self, positions: Indices) -> Task:
        stage = self._stage

        def request(chunk: Chunk, start: int) -> Request:
            arguments = stage.arguments(chunk)
            if stage.on_blocks:
                arguments = tuple(map(collated, arguments))
            own = positions[start : start + len(chunk)]
            return Request(arguments, chunk.rows, None if self._key is None else (self._key, own))

        def merge(chunk: Chunk, outcome: Outcome) -> Chunk:
            return stage.merge(chunk.slice(0, outcome.count), outcome.columns)

        source = self.parent.plan(positions)
        return self._session.run(source, len(positions), request, merge, not stage.on_blocks)

    def grain(self) -> int:
        own = self.parent.grain() if self._stage.on_blocks else self._session.grain()
        return min(self.parent.grain(), own)

    def ahead(self) -> int:
        return max(self.parent.ahead(), self._session.ahead)


class _FixedBlocks(Relay):
    """Cuts each rank's rows at fixed positions, since a block's draws depend on where it starts."""

    def __init__(self, parent: Reader, ranks: int):
        super().__init__(parent)
        self._ranks, self._span = ranks, RANDOM_BLOCK_ROWS * ranks
        self._blocks: dict[int, Once[Chunk]] = {}
        self._detached = True
        self._end = 0

    def reach(self, start: int, stop: int) -> int:
        span = self._span
        self._end = max(
            self._end, end := self.parent.reach(start // span * span, -(-stop // span) * span)
        )
        return min(stop, end)

    def plan(self, positions: Indices) -> Task:
        numbers, places = np.divmod(positions, self._span)
        firsts = numbers * self._span + places % self._ranks
        needed, which = np.unique(firsts, return_inverse=True)
        blocks = {first: self._blocks.get(first) or self._plan(first) for first in needed.tolist()}
        # The last block may serve the next chunk too.
        self._blocks = dict([max(blocks.items(), key=lambda item: item[0])])
        order = np.argsort(which, kind="stable")

        def result() -> Chunk:
            parts = [
                block().whole().gather(places[which == index] // self._ranks)
                for index, block in enumerate(blocks.values())
            ]
            return (
                join(parts)
                if (np.diff(which) >= 0).all()
                else join(parts).gather(np.argsort(order))
            )

        return Task(result, self._detached)

    def _plan(self, first: int) -> Once[Chunk]:
        stop = min((first // self._span + 1) * self._span, self._end)
        task = self.parent.plan(np.arange(first, stop, self._ranks))
        self._detached = task.detached
        return Once(task.result)

    def grain(self) -> int:
        return RANDOM_BLOCK_ROWS

    def marker(self) -> Marker:
        marker = self.parent.marker()
        return lambda position: marker(position // self._span * self._span)


class Map(UserStage):
    def __init__(
        self,
        parent: Node,
        operations: Any,
        names: tuple[Names, Names, Names],
        workers: tuple[int, Any],
        on_blocks: bool = False,
        seed: int | None = None,
    ):
        self.name = "random_" * (seed is not None) + "map" + "_batches" * on_blocks
        inputs, self._outputs, self._order = (None if n is None else column_names(n) for n in names)
        uneven = inputs and self._outputs and len(inputs) != len(self._outputs)
        if uneven and self._order is None and self.name == "map":  # MindSpore's rule, and words
            known = dict.fromkeys(parent.traits.names or ())
            order = list(self._placed(known, inputs or (), dict.fromkeys(self._outputs or ())))
            raise PipelineError(
                "When (len(input_columns) != len(output_columns)), columns_order must be "
                f"specified. It lists the columns to keep: columns_order={excerpt(order, 200)}."
            )
        self._counters = () if seed is None else (EpochCounter(),)
        super().__init__(parent, operations, inputs, workers, on_blocks, seed)

    def traits_after(self, traits: Traits) -> Traits:
        names, form = self._order, None
        if self.inputs is not None:
            form = traits.form
            if traits.names is not None:
                outputs = dict.fromkeys(self._outputs or self.inputs)
                names = tuple(self._placed(dict.fromkeys(traits.names), self.inputs, outputs))
        return traits.after(
            names=names,
            form=form,
            typed=False,
            leading=(),
            counters=traits.counters + self._counters,
        )

    def needs(self, columns: Columns) -> Columns:
        kept = columns if self._order is None else frozenset(self._order)
        if kept is None or self.inputs is None:
            return None
        return kept - set(self._outputs or ()) | set(self.inputs)

    def _inputs_of(self, chunk: Chunk) -> tuple[str, ...] | None:
        if self.inputs is None and chunk.form.kind in ("tuple", "value"):
            return tuple(chunk.block)[:1]
        return self.inputs

    def arguments(self, chunk: Chunk) -> tuple[Any, ...]:
        arguments = super().arguments(chunk)
        return arguments[:1] if self.inputs is None and self._inputs_of(chunk) else arguments

    def merge(self, chunk: Chunk, result: Any) -> Chunk:
        inputs = self._inputs_of(chunk)
        if inputs is None and self._outputs is None:
            block, form = _as_element(result, chunk)
            return Chunk(self._placed({}, (), block), chunk.rows, form)
        names, parts = (
            self._outputs or inputs or (),
            result if isinstance(result, tuple) else (result,),
        )
        if isinstance(result, dict) and result.keys() == set(names):
            parts = tuple(result[name] for name in names)
        if len(parts) != len(names):
            mindspore = "Unexpected error. Result of a tensorOp doesn't match output column names: "
            raise UserCodeError(
                f"{mindspore * (self.name == 'map')}{self!r} returned {len(parts)} values at row "
                f"{chunk.rows[0]} for the columns {listing(names)}. Name each result in "
                "output_columns."
            )
        outputs = dict(zip(names, parts, strict=True))
        if inputs is None:
            labelled = outputs.keys() >= set(chunk.form.labels)
            return Chunk(
                self._placed({}, (), outputs), chunk.rows, chunk.form if labelled else Form()
            )
        return chunk.with_block(self._placed(chunk.block, inputs, outputs))

    def _placed(self, block: Block, inputs: tuple[str, ...], outputs: Block) -> Block:
        """Outputs take the places of the inputs, unless `columns_order` says otherwise."""
        successor = dict(zip(inputs, outputs, strict=False))
        placed: Block = {}
        for name, column in block.items():
            if name in successor:
                placed[successor[name]] = None
            elif name not in inputs:
                placed.setdefault(name, column)
        placed |= outputs
        return (
            placed
            if self._order is None
            else pick(placed, self._order, f"{self.name}: columns_order")
        )

    def schema(self) -> Schema:
        return self._schema

    @cached_property
    def _schema(self) -> Schema:
        """Untouched columns keep their features; the rest are what the first rows show."""
        chunk = self._probe(self)
        features = {name: feature_of(column) for name, column in collated(chunk.block).items()}
        if self.traits.batch_levels:
            size = (self.parent.traits.leading or (None,))[0]
            return Schema({name: _any_batch_size(f, size) for name, f in features.items()})
        if self.inputs is not None:
            before = self.parent.schema()
            features |= {n: before[n] for n in self._unchanged(features or before) if n in before}
        elif self.parent.traits.names is not None:
            hidden = {n: f for n, f in self.parent.schema().items() if features.get(n, f) != f}
            features |= {name: hidden[name] for name in self._unchanged(hidden, chunk)}
        return Schema(features)

    def features_as_read(self) -> dict[str, Feature]:
        if not (read := self.parent.features_as_read()):
            return {}
        fitting = carried(read, self.schema(), self.traits.batch_dimensions_in_schema)
        rest = [name for name in read if name not in fitting and name in self.schema()]
        return fitting | {name: read[name] for name in self._unchanged(rest)}

    def _unchanged(self, names: Collection[str], results: Chunk | None = None) -> list[str]:
        """Those of these columns that come out as they went in, by the first `results`."""
        if self.inputs is not None or not names:
            return [name for name in names if name not in (self._outputs or self.inputs or ())]
        results = self._probe(self) if results is None else results
        if results.form.kind not in ("dict", "labelled"):
            return []
        given, made = collated(self._probe(self.parent).block), collated(results.block)
        return [
            name
            for name in names
            if isinstance(made[name], np.ndarray)
            and made[name].dtype == getattr(given[name], "dtype", None)
            and digest_of_rows(made[name]) == digest_of_rows(given[name])
        ]

    def _probe(self, node: Node) -> Chunk:
        return first_elements(node, 1 if self.traits.batch_levels else _PROBED_ROWS)

    def settings(self) -> list[Any]:
        return [self.inputs, self._outputs, self._order, self.seed, *self._fingerprints]


def _any_batch_size(feature: Feature, size: int | None) -> Feature:
    if isinstance(feature, Schema):
        return Schema({name: _any_batch_size(part, size) for name, part in feature.items()})
    if size is None and feature.shape:
        return Tensor((None, *feature.shape[1:]), feature.dtype)
    return feature


def _as_element(result: Any, given: Chunk) -> tuple[Block, Form]:
    """The columns and form of whole elements that a function returned."""
    before = given.form
    if isinstance(result, dict):
        return result, Form()
    if not isinstance(result, tuple):
        return {"value": result}, Form("value")
    numbered = {f"column_{i + 1}": part for i, part in enumerate(result)}
    if before.kind == "pair":
        keeps_names = len(result) == len(given.block)
        return dict(zip(given.block, result, strict=True)) if keeps_names else numbered, before
    if len(result) != 2:
        return numbered, Form("tuple")
    label = before.label if isinstance(before.label, str) else "label"
    features, labels = result
    named = labels if isinstance(labels, dict) else {label: labels}
    if isinstance(features, dict) and features.keys().isdisjoint(named):
        return features | named, Form("labelled", tuple(named) if named is labels else label)
    return {"features": features, "label" if label == "features" else label: labels}, Form("pair")
