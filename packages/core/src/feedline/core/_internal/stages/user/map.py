"""A user's function on rows or on blocks: map, map_batches and their random forms."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from feedline.core._internal.engine.batch_kinds import LikeFirstBatch, learn_first_batch
from feedline.core._internal.plan.built_in import is_built_in
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.form import DICT, pick
from feedline.core._internal.plan.lineage import OPAQUE, Columns, Lineage
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import ApplyingReader, Reader, ResumePoint
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.stages.user.fixed_blocks import FixedBlocks
from feedline.core._internal.stages.user.results import as_element, in_place_of, learnt_schema
from feedline.core._internal.stages.user.user_stage import Call, UserStage
from feedline.core._internal.workers.calls import Outcome, RowSeeds, Work
from feedline.core._internal.workers.declared import with_declared_types
from feedline.core._internal.workers.fixed_calls import BLOCK_ROWS
from feedline.core._internal.workers.json_results import JsonResults
from feedline.core._internal.workers.key_order import KeyOrder
from feedline.core.errors import UserCodeError
from feedline.schema import Block, Schema
from feedline.schema.errors import listing


class Outputs(NamedTuple):
    """What the user has said about a function's results."""

    names: tuple[str, ...] | None = None
    order: tuple[str, ...] | None = None
    """All the columns to keep, in their order."""
    types: Any = None
    miscount_prefix: str = ""
    """What the message for a wrong number of results begins with."""


class Map(UserStage):
    def __init__(self, parent: Node, name: str, call: Call, outputs: Outputs):
        self.name, self._outputs, self._key_order = name, outputs, KeyOrder()
        results = outputs.names or call.inputs
        self.declared = _declared(outputs.types, results)
        if call.inputs is None:
            self.lineage = OPAQUE
        else:
            kept = set(outputs.order or ()).difference(results or ())
            self.lineage = Lineage([*call.inputs, *kept], results)
        if call.seed is not None and call.on_blocks and not parent.traits.batch_levels:
            self.block_rows = BLOCK_ROWS
        super().__init__(parent, call)
        # A function with a `fingerprint()`, such as a fitted preprocessor, enters saved states.
        # A built-in one never changes, so its digest can wait until a state needs it.
        known = (f for f in self.functions if hasattr(type(f), "fingerprint"))
        self._fingerprints = [f if is_built_in(f) else f.fingerprint() for f in known]

    def derive_traits(self) -> Traits:
        traits = super().derive_traits()
        names, form = self._outputs.order, None
        if self.inputs is not None:
            form = traits.form
            if traits.names is not None:
                results = dict.fromkeys(self._outputs.names or self.inputs)
                names = tuple(self._placed(dict.fromkeys(traits.names), self.inputs, results))
        return traits.without(Fact.COLLATED).after(
            Fact.USER_RESULTS,
            names=names,
            form=form,
            is_typed=False,
            has_loose_rows=not self.on_blocks,
            leading=(),
        )

    def derive_schema(self) -> Schema:
        return learnt_schema(self)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        if context.skips_unused and self._is_unused(columns):
            return ApplyingReader(context.open(self.parent, columns, resume), self._without_inputs)
        if self._makes_batches:
            learn_first_batch(self, context, resume)
        reader = super().open(context, columns, resume)
        if self.block_rows:
            return FixedBlocks(reader, self.traits.share.num_shards)
        return LikeFirstBatch(reader, self) if self._makes_batches else reader

    @property
    def _makes_batches(self) -> bool:
        return self.traits.batch_levels == 1 and self.gives_one_for_each

    def _is_unused(self, columns: Columns) -> bool:
        if columns is None or self.parent.traits.names is None or not self.gives_one_for_each:
            return False
        return self.lineage.writes is not None and self.lineage.writes.isdisjoint(columns)

    def _without_inputs(self, chunk: Chunk) -> Chunk:
        names = set(self.traits.names or ())
        return chunk.with_block({n: column for n, column in chunk.block.items() if n in names})

    def _inputs_of(self, chunk: Chunk) -> tuple[str, ...] | None:
        if self.inputs is None and chunk.form.kind in ("tuple", "value"):
            return tuple(chunk.block)[:1]
        return self.inputs

    def arguments(self, chunk: Chunk) -> tuple[Any, ...]:
        arguments = super().arguments(chunk)
        return arguments[:1] if self.inputs is None and self._inputs_of(chunk) else arguments

    def work(self, chunk: Chunk, seeds: RowSeeds | None) -> Work:
        work, inputs = super().work(chunk, seeds), self._inputs_of(chunk)
        if self.on_blocks or self.parent.traits.batch_levels:
            return work
        names = self._outputs.names or inputs
        return work._replace(json=JsonResults.of(names, self.declared, work.arguments, inputs))

    def merge(self, chunk: Chunk, outcome: Outcome) -> Chunk:
        merged = self._with_results(chunk, self._key_order.applied(outcome.columns))
        if not self.declared:
            return merged
        pick(merged.block, self.declared, f"{self.name}: output_types")
        return with_declared_types(merged, self.declared, self._makes_batches)

    def _with_results(self, chunk: Chunk, result: Any) -> Chunk:
        inputs = self._inputs_of(chunk)
        if inputs is None and self._outputs.names is None:
            block, form = as_element(result, chunk)
            return Chunk(self._placed({}, (), block), chunk.rows, form)
        outputs = self.named(result, self._outputs.names or inputs or (), chunk)
        if inputs is not None:
            return chunk.with_block(self._placed(chunk.block, inputs, outputs))
        form = chunk.form if outputs.keys() >= set(chunk.form.labels) else DICT
        return Chunk(self._placed({}, (), outputs), chunk.rows, form)

    def named(self, result: Any, names: tuple[str, ...], chunk: Chunk) -> Block:
        if isinstance(result, dict) and result.keys() == set(names):
            return {name: result[name] for name in names}
        parts = result if isinstance(result, tuple) else (result,)
        if len(parts) != len(names):
            raise UserCodeError(
                f"{self._outputs.miscount_prefix}{self!r} returned {len(parts)} values at row "
                f"{chunk.rows[0]} for the columns {listing(names)}. Name each result in "
                "output_columns."
            )
        return dict(zip(names, parts, strict=True))

    def _placed(
        self, block: dict[str, Any], inputs: tuple[str, ...], outputs: dict[str, Any]
    ) -> Block:
        placed = in_place_of(block, inputs, outputs)
        if self._outputs.order is None:
            return placed
        return pick(placed, self._outputs.order, f"{self.name}: columns_order")

    def settings(self) -> list[Any]:
        return [
            self.inputs,
            self._outputs.names,
            self._outputs.order,
            self.seed,
            *(own.fingerprint() if is_built_in(own) else own for own in self._fingerprints),
        ]

    def cache_inputs(self) -> object:
        return list(self.declared.items())


def _declared(types: Any, names: Sequence[str] | None) -> Schema:
    """`output_types` is a dict by name, or for named results a list, or one type for all."""
    if types is None or isinstance(types, Mapping):
        return Schema(types)
    if names is None:
        raise TypeError("without input_columns or output_columns, output_types is a dict by name")
    listed = types if isinstance(types, list | tuple) else [types] * len(names)
    if len(listed) != len(names):
        raise ValueError(f"there are {len(listed)} output_types for the columns {listing(names)}")
    return Schema(
        {name: kind for name, kind in zip(names, listed, strict=True) if kind is not None}
    )
