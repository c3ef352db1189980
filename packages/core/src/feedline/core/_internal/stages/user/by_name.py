"""Tuples as dicts, for a function that finds its columns by name."""

from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.form import DICT, Form
from feedline.core._internal.plan.node import Node, RowStage
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.stages.user.user_stage import Call


def named_for(call: Call, parent: Node) -> Node:
    """A function that has an `input_schema`, as a preprocessor has, gets dicts."""
    functions = call.operations
    first = functions[0] if isinstance(functions, list | tuple) and functions else functions
    wants_names = call.inputs is None and call.seed is None and hasattr(type(first), "input_schema")
    return _ByName(parent) if wants_names else parent


def _with_names(form: Form) -> Form:
    return form if form.kind == "labelled" else DICT


class _ByName(RowStage):
    def derive_traits(self) -> Traits:
        traits = self.parent.traits
        return traits if traits.form is None else traits.after(form=_with_names(traits.form))

    def apply(self, chunk: Chunk) -> Chunk:
        return Chunk(chunk.block, chunk.rows, _with_names(chunk.form), chunk.error)
