"""Running a `Transform`."""

from collections.abc import Callable
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.context import Pass
from feedline.core._internal.plan.copies import changed
from feedline.core._internal.plan.fingerprint import digest_of_json
from feedline.core._internal.plan.form import pick
from feedline.core._internal.plan.lineage import Columns, Lineage
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.reader import ForwardingReader, Reader, ResumePoint
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.stages.columns.rearranging import column_names
from feedline.core._internal.stages.own_rows import own_rows
from feedline.core._internal.stages.user.composing import Loans, has_steady_results, loans_to
from feedline.core._internal.stages.user.encoded import InPieces, encoded_sources
from feedline.core._internal.stages.user.flat_map import Flatten, with_results
from feedline.core._internal.stages.user.results import learnt_schema
from feedline.core._internal.stages.user.transform import Transform, described
from feedline.core._internal.stages.user.transform_calls import Applying, TransformCalls
from feedline.core._internal.stages.user.user_stage import Call, UserStage
from feedline.core._internal.workers.calls import Calls, Outcome, RowSeeds, Work
from feedline.core.errors import PipelineError, UserCodeError
from feedline.samplers.keys import checked_seed, draws
from feedline.schema import Schema
from feedline.schema.errors import listing


def applied(parent: Node, transform: Transform) -> Node:
    if not isinstance(transform, Transform) or type(transform).apply is Transform.apply:
        raise TypeError(
            f"apply takes an instance of a Transform that defines apply, got {transform!r}. "
            "For a function, use map_batches."
        )
    if not transform.skips_bad_rows:
        return Apply(parent, transform)
    stage = "map(on_error='skip')"
    if parent.traits.batch_levels:
        raise PipelineError(f"{transform!r} leaves rows out, so apply it before batch")
    check_rules(stage, parent.traits)
    # A rank takes its own rows only afterwards, so that the keys do not depend on the ranks.
    skipping = _SkippingApply(parent, transform)
    return Flatten(own_rows(skipping, f"{skipping!r}, which skips rows,"), only_skips=True)


def _takes_keys(transform: Transform) -> bool:
    """A field may be called `seed` for reasons of its own."""
    try:
        signature(transform.apply).bind("block", "keys")
    except TypeError:
        return False
    return True


class Apply(UserStage):
    name = "apply"
    takes_any_block = False  # It may make each row far larger, as decoding an image does.
    _transients = (*UserStage._transients, "_loans")

    def __init__(self, parent: Node, transform: Transform):
        self._transform, self._fields = transform, digest_of_json(described(transform))
        inputs, self._outputs = (
            None if names is None else column_names(names)
            for names in (transform.input_columns, transform.output_columns)
        )
        self.lineage = Lineage(inputs, self._outputs)
        seed = transform.seed
        seed = checked_seed(seed) if seed is not None and _takes_keys(transform) else None
        super().__init__(parent, Call(Applying(transform), inputs, on_blocks=True, seed=seed))

    def calls_of(self, function: Callable[..., Any]) -> Calls:
        if not self.on_blocks:
            return super().calls_of(function)
        return TransformCalls(function, repr(self), self._transform)

    def derive_traits(self) -> Traits:
        traits, names = super().derive_traits(), None
        if traits.names is not None and self._outputs is not None:
            names = tuple(dict.fromkeys([*traits.names, *self._outputs]))
        return traits.after(
            Fact.USER_RESULTS,
            names=names,
            is_typed=False,
            has_loose_rows=False,
            leading=(),
        )

    def derive_schema(self) -> Schema:
        return learnt_schema(self)

    @property
    def has_steady_results(self) -> bool:
        return has_steady_results(self._transform, self.parent)

    @cached_property
    def _loans(self) -> Loans:
        return loans_to(self._transform, self.parent)

    def needs(self, columns: Columns) -> Columns:
        if columns is None or self.inputs is None or self.parent.traits.names is None:
            return None
        return columns.union(self.inputs)

    def open(self, context: Pass, columns: Columns, resume: ResumePoint) -> Reader:
        names = column_names(self._transform.encoded_columns)
        left = context.left_encoded.union(*(encoded_sources(self.parent, name) for name in names))
        left |= self._loans.columns
        reader = super().open(changed(context, left_encoded=left), columns, resume)
        assert isinstance(reader, ForwardingReader)
        return InPieces(reader, reader.parent) if names else reader

    def arguments(self, chunk: Chunk) -> tuple[Any, ...]:
        if self.inputs is None:
            return (chunk.block,)
        block = pick(chunk.block, self.inputs, self.workers.calls.name)
        return (self._loans.borrowed(block),)

    def work(self, chunk: Chunk, seeds: RowSeeds | None) -> Work:
        work = super().work(chunk, None)
        if seeds is None:
            return work
        key, positions = seeds
        return work._replace(arguments=(*work.arguments, draws(positions, key)))

    def merge(self, chunk: Chunk, outcome: Outcome) -> Chunk:
        results = outcome.columns
        if not isinstance(results, dict) or not (results or self.inputs):
            raise UserCodeError(f"{self!r} must return a dict of columns")
        if self._outputs is not None:
            if missing := [name for name in self._outputs if name not in results]:
                raise UserCodeError(f"{self!r} did not return its output {listing(missing)}")
            results = {name: results[name] for name in self._outputs}
        replaces_all = self.inputs is None and self._outputs is None
        return chunk.with_block(results if replaces_all else chunk.block | results)

    def user_code(self) -> object:
        return self._transform

    def settings(self) -> list[Any]:
        return [type(self._transform).__name__, self._fields]

    def __repr__(self) -> str:
        return f"apply({self._transform!r})"


class _SkippingApply(Apply):
    """Its chunks keep their lengths, and carry the good rows to a `Flatten`."""

    gives_one_for_each = False

    def merge(self, chunk: Chunk, outcome: Outcome) -> Chunk:
        assert outcome.counts is not None
        kept = chunk.gather(np.flatnonzero(outcome.counts))
        made = super().merge(kept, outcome) if len(kept) else Chunk.empty()
        return with_results(chunk, made, outcome.counts, outcome.skipped)
