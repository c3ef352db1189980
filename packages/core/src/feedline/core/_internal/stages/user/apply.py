"""Running a `Transform`."""

from inspect import signature
from typing import Any

import numpy as np

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.fingerprint import digest_of_json
from feedline.core._internal.plan.form import pick
from feedline.core._internal.plan.lineage import OPAQUE, Columns, Lineage
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core._internal.stages.columns.rearranging import column_names
from feedline.core._internal.stages.user.results import learnt_schema
from feedline.core._internal.stages.user.transform import Transform, described
from feedline.core._internal.stages.user.user_stage import Call, UserStage
from feedline.core._internal.workers.calls import Outcome, Work
from feedline.core.errors import UserCodeError
from feedline.samplers.keys import checked_seed, draws
from feedline.schema import Block, Schema
from feedline.schema.columns import Indices, row_count


class _Applying:
    thread_safe = True

    def __init__(self, transform: Transform):
        self.transform = transform

    def __call__(self, block: Block, *keys: Any) -> Block:
        if keys and not np.ndim(keys[0]):  # This is a batch, with one key for all its rows.
            keys = (draws(np.arange(row_count(block)), int(keys[0])),)
        return self.transform.apply(dict(block), *keys)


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

    def __init__(self, parent: Node, transform: Transform):
        if not isinstance(transform, Transform) or type(transform).apply is Transform.apply:
            raise TypeError(
                f"apply takes an instance of a Transform that defines apply, got {transform!r}. "
                "For a function, use map_batches."
            )
        self._transform, self._fields = transform, digest_of_json(described(transform))
        names, seed = transform.input_columns, transform.seed
        inputs = None if names is None else column_names(names)
        self.lineage = OPAQUE if inputs is None else Lineage(inputs, None)
        seed = checked_seed(seed) if seed is not None and _takes_keys(transform) else None
        super().__init__(parent, Call(_Applying(transform), inputs, on_blocks=True, seed=seed))

    def derive_traits(self) -> Traits:
        traits = super().derive_traits()
        return traits.after(
            Fact.USER_RESULTS, names=None, is_typed=False, has_loose_rows=False, leading=()
        )

    def derive_schema(self) -> Schema:
        return learnt_schema(self)

    def needs(self, columns: Columns) -> Columns:
        if columns is None or self.inputs is None or self.parent.traits.names is None:
            return None
        return columns.union(self.inputs)

    def arguments(self, chunk: Chunk) -> tuple[Any, ...]:
        return (chunk.block if self.inputs is None else pick(chunk.block, self.inputs, repr(self)),)

    def work(self, chunk: Chunk, key: int | None, positions: Indices) -> Work:
        work = super().work(chunk, None, positions)
        if key is None:
            return work
        return work._replace(arguments=(*work.arguments, draws(positions, key)))

    def merge(self, chunk: Chunk, outcome: Outcome) -> Chunk:
        if not isinstance(outcome.columns, dict) or not (outcome.columns or self.inputs):
            raise UserCodeError(f"{self!r} must return a dict of columns")
        block = outcome.columns if self.inputs is None else chunk.block | outcome.columns
        return chunk.with_block(block)

    def user_code(self) -> object:
        return self._transform

    def settings(self) -> list[Any]:
        return [type(self._transform).__name__, self._fields]

    def __repr__(self) -> str:
        return f"apply({self._transform!r})"
