"""Tuples as dicts, for a function that finds its columns by name."""

from typing import Any

from feedline.core.engine.chunk import Chunk, Form
from feedline.core.engine.node import Node, Traits, Transform


def named_for(operations: Any, inputs: Any, parent: Node) -> Node:
    """A function that has an `input_schema`, as a preprocessor has, gets dicts."""
    first = operations[0] if isinstance(operations, list | tuple) and operations else operations
    return _Named(parent) if inputs is None and hasattr(type(first), "input_schema") else parent


def _with_names(form: Form) -> Form:
    return form if form.kind == "labelled" else Form()


class _Named(Transform):
    def traits_after(self, traits: Traits) -> Traits:
        return traits.after(form=traits.form and _with_names(traits.form))

    def apply(self, chunk: Chunk) -> Chunk:
        return Chunk(chunk.block, chunk.rows, _with_names(chunk.form), chunk.error)

    def describe(self, pinned: bool = False) -> list[Any]:
        return self.parent.describe(pinned)

    def __repr__(self) -> str:
        return ""
