"""The elements, or the rows, for which a user's predicate is true."""

from collections.abc import Awaitable, Iterator
from inspect import signature
from typing import Any

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.lineage import VERDICT, Lineage
from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.own_rows import own_rows
from feedline.core._internal.stages.user.user_stage import Call, UserStage
from feedline.core._internal.stages.verdicts import Filter
from feedline.core._internal.workers.calls import Outcome
from feedline.core.errors import UserCodeError

_UNFINISHED = Awaitable, Iterator


def filter_by(parent: Node, call: Call) -> Node:
    name = "filter_batches" if call.on_blocks else "filter"
    return Filter(_Predicate(own_rows(parent, name), name, call), within_batches=call.on_blocks)


class _Predicate(UserStage):
    def __init__(self, parent: Node, name: str, call: Call):
        self.name, self.lineage = name, Lineage(call.inputs, [VERDICT])
        super().__init__(parent, call)

    def arguments(self, chunk: Chunk) -> tuple[Any, ...]:
        """Of a tuple, a predicate gets all columns, or the first if it takes only one."""
        arguments = super().arguments(chunk)
        if self.inputs is None and chunk.form.kind == "tuple":
            try:
                signature(self.functions[0]).bind(*arguments)
            except (TypeError, ValueError):
                return arguments[:1]
        return arguments

    def merge(self, chunk: Chunk, outcome: Outcome) -> Chunk:
        if isinstance(outcome.columns, list) and isinstance(outcome.columns[0], _UNFINISHED):
            raise UserCodeError(
                f"{self!r} returned a {type(outcome.columns[0]).__name__} at row {chunk.rows[0]}, "
                "which would count as true without having run. Return a truth value."
            )
        return chunk.with_block(chunk.block | {VERDICT: outcome.columns})

    def settings(self) -> list[Any]:
        return [self.inputs]
